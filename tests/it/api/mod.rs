//! The HTTP API, from a client's side.

mod audit;
mod authentication;
mod batches;
mod catalog;
mod conventions;
mod endpoint_input;
mod endpoints;
mod events;
mod limits;
mod paging;

/// An allowed URL for endpoints that are never sent anything.
const IDLE_URL: &str = "http://127.0.0.1:9/hook";
const AUDIT_LOGS: &str = "/api/v1/audit-logs";
const BATCH: &str = "/api/v1/events/batch";
const CATALOG: &str = "/api/v1/system/webhooks/events";
