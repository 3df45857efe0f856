//! What all lists share: paging, and finding a period among rows in commit order.

use super::db::{Conn, Sql};
use crate::domain::error::Result;
use crate::domain::paging::Paging;
use crate::domain::time::{Micros, Period};

impl Sql {
    /// Ends a query with the cursor and the order, and asks for one row more than a page.
    pub fn page(&mut self, seq: &str, paging: Paging) {
        self.push_value(&format!("AND {seq} <"), paging.before);
        self.push_value(&format!("ORDER BY {seq} DESC LIMIT"), paging.limit + 1);
        self.push_value("OFFSET", paging.offset);
    }
}

/// The sequence numbers from `first` up to, but not including, `end`.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: i64,
    pub end: i64,
}

impl Span {
    /// Ends a query like `Sql::page`, within this span.
    pub fn page(self, query: &mut Sql, seq: &str, paging: Paging) {
        query.push_value(&format!("AND {seq} >="), self.first);
        query.page(
            seq,
            Paging {
                before: paging.before.min(self.end),
                ..paging
            },
        );
    }
}

impl Conn {
    /// Where a period lies in a table. Without `until`, rows that arrive later are in it.
    pub async fn span(&mut self, table: &str, period: Period) -> Result<Span> {
        let mut span = Span {
            first: 0,
            end: i64::MAX,
        };
        if let Some(since) = period.since {
            span.first = self.first_seq_from(table, since).await?;
        }
        if let Some(until) = period.until {
            span.end = self.first_seq_from(table, until + 1).await?;
        }
        Ok(span)
    }

    /// The number below which all rows are older than `time`. Times follow sequence numbers,
    /// so a binary search stands in for an index that every write would pay for.
    pub async fn first_seq_from(&mut self, table: &str, time: Micros) -> Result<i64> {
        let last = self.number(sql!("SELECT max(seq) FROM {table}")).await?;
        let (mut low, mut high) = (0, last.unwrap_or(0) + 1);
        while low < high {
            let middle = low.midpoint(high);
            let probe = sql!(
                "SELECT seq, created_at FROM {table} WHERE seq >= $1 ORDER BY seq LIMIT 1",
                middle
            );
            match self.first::<(i64, Micros)>(probe).await? {
                Some((seq, created_at)) if created_at < time => low = seq + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }
}
