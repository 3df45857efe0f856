//! Why an operation did not happen.

use super::receipt::Answer;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Bad input. Its code depends on the route, so the API adds it.
    #[error("{0}")]
    Invalid(String),
    #[error("{1}")]
    Refused(Code, String),
    #[error(
        "this tenant has used up its writes for the hour (tenant_hourly_write_limit); try again in {retry_after} s"
    )]
    RateLimited { retry_after: i64 },
    /// Our own machinery failed, or has too much to do.
    #[error("{0}")]
    Unavailable(String),
    /// The same request came before under its idempotency key, and got this.
    #[error("the request was already answered")]
    Answered(Answer),
}

/// An HTTP status and the API's name for the refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub u16, pub &'static str);

impl Code {
    pub const UNAUTHORIZED: Code = Code(401, "UNAUTHORIZED");
    pub const FORBIDDEN: Code = Code(403, "FORBIDDEN");
    pub const NOT_FOUND: Code = Code(404, "NOT_FOUND");
    pub const METHOD_NOT_ALLOWED: Code = Code(405, "METHOD_NOT_ALLOWED");
    pub const REQUEST_TIMEOUT: Code = Code(408, "REQUEST_TIMEOUT");
    pub const TOO_LARGE: Code = Code(413, "PAYLOAD_TOO_LARGE");
    pub const RATE_LIMITED: Code = Code(429, "RATE_LIMITED");
    pub const STORE_UNAVAILABLE: Code = Code(503, "STORE_UNAVAILABLE");
    pub const WEBHOOK_NOT_FOUND: Code = Code(404, "WEBHOOK_NOT_FOUND");
    pub const DELIVERY_NOT_FOUND: Code = Code(404, "DELIVERY_NOT_FOUND");
    pub const EVENT_NOT_FOUND: Code = Code(404, "EVENT_NOT_FOUND");
    pub const KEY_NOT_FOUND: Code = Code(404, "KEY_NOT_FOUND");
    pub const WEBHOOK_DISABLED: Code = Code(409, "WEBHOOK_DISABLED");
    pub const VERIFICATION_FAILED: Code = Code(400, "WEBHOOK_VERIFICATION_FAILED");
    pub const PAYLOAD_MISSING: Code = Code(400, "DELIVERY_PAYLOAD_MISSING");
    pub const IDEMPOTENCY_KEY_INVALID: Code = Code(400, "IDEMPOTENCY_KEY_INVALID");
    pub const IDEMPOTENCY_KEY_REQUIRED: Code = Code(400, "IDEMPOTENCY_KEY_REQUIRED");
    pub const IDEMPOTENCY_KEY_REUSED: Code = Code(422, "IDEMPOTENCY_KEY_REUSED");
    pub const IDEMPOTENCY_IN_PROGRESS: Code = Code(409, "IDEMPOTENCY_IN_PROGRESS");

    pub fn because(self, message: impl Into<String>) -> Error {
        Error::Refused(self, message.into())
    }
}

pub fn invalid(field: &str, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{field}: {cause}"))
}

impl Error {
    /// The HTTP status and code; `validation` is the code for bad input.
    pub fn code(&self, validation: &'static str) -> Code {
        match self {
            Error::Invalid(_) => Code(400, validation),
            Error::Refused(code, _) => *code,
            Error::RateLimited { .. } => Code::RATE_LIMITED,
            Error::Unavailable(_) => Code::STORE_UNAVAILABLE,
            Error::Answered(answer) => Code(answer.status, "ANSWERED"),
        }
    }

    /// Says which part of a larger request was refused.
    pub fn within(self, place: &str) -> Error {
        match self {
            Error::Invalid(message) => invalid(place, message),
            Error::Refused(code, message) => code.because(format!("{place}: {message}")),
            other => other,
        }
    }
}
