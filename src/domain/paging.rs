//! Lists, newest first, by offset or by cursor.

use serde::Serialize;
use utoipa::ToSchema;

use super::error::{Result, invalid};
use super::text::quoted;

#[derive(Clone, Copy, Debug)]
pub struct Paging {
    pub limit: i64,
    pub offset: i64,
    /// Only rows whose sequence number is lower.
    pub before: i64,
}

impl Default for Paging {
    fn default() -> Self {
        Paging {
            limit: 50,
            offset: 0,
            before: i64::MAX,
        }
    }
}

impl Paging {
    pub fn parse(
        limit: Option<&str>,
        offset: Option<&str>,
        cursor: Option<&str>,
    ) -> Result<Paging> {
        let number = |field, text: Option<&str>, least, most, hint| {
            let in_range = |number: &i64| (least..=most).contains(number);
            text.map(|text| {
                let number = text.trim().parse().ok().filter(in_range);
                number.ok_or_else(|| invalid(field, format!("{} is not {hint}", quoted(text))))
            })
            .transpose()
        };
        let default = Paging::default();
        let limit = number("limit", limit, 1, 500, "a whole number from 1 to 500")?;
        let offset = number(
            "offset",
            offset,
            0,
            i64::MAX / 2,
            "a whole number from 0 up",
        )?;
        let before = number(
            "cursor",
            cursor,
            0,
            i64::MAX,
            "a next_cursor from an earlier page",
        )?;
        if before.is_some() && offset.is_some_and(|offset| offset > 0) {
            return Err(invalid(
                "offset",
                "cannot be used with cursor; send one of them",
            ));
        }
        Ok(Paging {
            limit: limit.unwrap_or(default.limit),
            offset: offset.unwrap_or(default.offset),
            before: before.unwrap_or(default.before),
        })
    }

    /// Makes a page of up to `limit + 1` rows; the extra one shows that more follow.
    pub fn page<T>(self, mut rows: Vec<T>, seq: impl Fn(&T) -> i64) -> Page<T> {
        let has_more = rows.len() > self.limit as usize;
        rows.truncate(self.limit as usize);
        let next_cursor = rows
            .last()
            .filter(|_| has_more)
            .map(|row| seq(row).to_string());
        Page {
            items: rows,
            limit: self.limit,
            offset: self.offset,
            next_cursor,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    #[schema(inline)]
    pub items: Vec<T>,
    pub limit: i64,
    pub offset: i64,
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        let Page {
            items,
            limit,
            offset,
            next_cursor,
        } = self;
        Page {
            items: items.into_iter().map(convert).collect(),
            limit,
            offset,
            next_cursor,
        }
    }

    pub fn try_map<U>(self, convert: impl FnMut(T) -> Result<U>) -> Result<Page<U>> {
        let Page {
            items,
            limit,
            offset,
            next_cursor,
        } = self;
        let items = items.into_iter().map(convert).collect::<Result<_>>()?;
        Ok(Page {
            items,
            limit,
            offset,
            next_cursor,
        })
    }
}
