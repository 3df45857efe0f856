//! The fields of a query or a posted form, kept as text so that a page can show them again.

use actix_web::http::Method;
use actix_web::{HttpRequest, web};
use url::form_urlencoded;

use super::Panel;
use crate::api::Limit;
use crate::domain::error::{Result, invalid};
use crate::domain::paging::Paging;
use crate::domain::text::quoted;

#[derive(Default)]
pub struct Form(Vec<(String, String)>);

impl Form {
    /// The body of a POST, or else the query.
    pub async fn read(panel: &Panel, request: &HttpRequest, payload: web::Payload) -> Result<Form> {
        if request.method() != Method::POST {
            return Form::parse(request.query_string().as_bytes());
        }
        let (budget, config) = (&panel.body_budget, &panel.service.config);
        Form::parse(
            &budget
                .read(request, payload, Limit::Ordinary, config)
                .await?
                .bytes,
        )
    }

    pub fn parse(encoded: &[u8]) -> Result<Form> {
        let mut form = Form::default();
        for (name, value) in form_urlencoded::parse(encoded) {
            if value.contains('\0') {
                return Err(invalid(&quoted(&name), "holds a NUL character; remove it"));
            }
            form.add(&name, value);
        }
        Ok(form)
    }

    pub fn add(&mut self, name: &str, value: impl AsRef<str>) {
        let value = value.as_ref().trim().replace("\r\n", "\n");
        self.0.push((name.into(), value));
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        let named = self.0.iter().filter(|(other, _)| other == name);
        named.map(|(_, value)| value.as_str()).collect()
    }

    /// Empty if the field is absent.
    pub fn text(&self, name: &str) -> &str {
        self.all(name).first().copied().unwrap_or_default()
    }

    pub fn given(&self, name: &str) -> Option<String> {
        Some(self.text(name).to_owned()).filter(|text| !text.is_empty())
    }

    pub fn has(&self, name: &str, value: &str) -> bool {
        self.all(name).contains(&value)
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>> {
        self.given(name).map(|text| number(name, &text)).transpose()
    }

    pub fn paging(&self) -> Result<Paging> {
        Paging::parse(None, None, self.given("cursor").as_deref())
    }

    /// Whether a list is narrowed by anything.
    pub fn has_filters(&self) -> bool {
        self.filters().next().is_some()
    }

    fn filters(&self) -> impl Iterator<Item = &(String, String)> {
        self.0
            .iter()
            .filter(|(name, value)| name != "cursor" && !value.is_empty())
    }

    /// The query for another page of the same list.
    pub fn page_query(&self, cursor: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.filters());
        if !cursor.is_empty() {
            query.append_pair("cursor", cursor);
        }
        query.finish()
    }
}

pub fn number(field: &str, text: &str) -> Result<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| {
        invalid(
            field,
            format!("{} is not a number like 30 or 0.5", quoted(text)),
        )
    })
}
