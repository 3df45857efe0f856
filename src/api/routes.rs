//! Every route that needs a key. The server and `/openapi.json` are both made from this table.
//!
//! Routes on one path stand together, and fixed paths before `{id}`.

use super::body::Limit;
use super::input::{At, Json, List, NoFields};
use super::route::{OpenMetrics, Route, route};

pub fn all() -> Vec<Route> {
    let groups = [
        ("EVENT_VALIDATION", events()),
        ("AUDIT_VALIDATION", audit()),
        ("WEBHOOK_VALIDATION", deliveries()),
        ("WEBHOOK_VALIDATION", endpoints()),
        ("KEY_VALIDATION", keys()),
        ("REQUEST_VALIDATION", status()),
    ];
    let with_code = |(validation, routes): (_, Vec<Route>)| {
        routes.into_iter().map(move |route| Route {
            validation,
            ..route
        })
    };
    groups.into_iter().flat_map(with_code).collect()
}

#[rustfmt::skip]
fn events() -> Vec<Route> {
    vec![
        route("POST /api/v1/events", "Publish an event",
            async |s, by, _, Json(event)| s.publish(by, event).await,
        ).status(202).limit(Limit::Event),
        route("GET /api/v1/events", "List events; `data.<path>=value` searches their data",
            async |s, by, _, List(filter, paging)| s.events(by, filter, paging).await),
        route("POST /api/v1/events/batch", "Publish events, all or none",
            async |s, by, _, Json(batch)| s.publish_batch(by, batch).await,
        ).status(202).limit(Limit::Batch),
        route("GET /api/v1/events/{id}", "Fetch an event with its data",
            async |s, by, id, ()| s.event(by, id).await),
        route("GET /api/v1/events/{id}/explain", "Say why each endpoint did or did not get an event",
            async |s, by, id, List(filter, paging)| s.explain(by, id, filter, paging).await),
        route("DELETE /api/v1/events/{id}/payload", "Erase an event's data",
            async |s, by, id, ()| s.erase_payload(by, id).await),
        route("GET /api/v1/system/webhooks/events", "List the catalog of event types",
            async |s, by, _, ()| s.catalog(by).await),
        route("POST /api/v1/system/webhooks/events", "Add an event type, or reword one",
            async |s, by, _, Json(event_type)| s.save_event_type(by, event_type).await,
        ).status(201),
    ]
}

#[rustfmt::skip]
fn audit() -> Vec<Route> {
    vec![
        route("POST /api/v1/audit-logs", "Write an audit row, and the event that it raises",
            async |s, by, _, Json(row)| s.record(by, row).await,
        ).status(201),
        route("GET /api/v1/audit-logs", "List audit rows",
            async |s, by, _, List(filter, paging)| s.audit_log(by, filter, paging).await),
    ]
}

#[rustfmt::skip]
fn deliveries() -> Vec<Route> {
    vec![
        route("GET /api/v1/system/webhooks/deliveries", "List deliveries",
            async |s, by, _, List(filter, paging)| s.deliveries(by, filter, paging).await),
        route("GET /api/v1/system/webhooks/deliveries/{id}", "Fetch a delivery with its attempts",
            async |s, by, id, ()| s.delivery(by, id).await),
        route("POST /api/v1/system/webhooks/deliveries/{id}/retry", "Queue a delivery's event again",
            async |s, by, id, ()| s.retry(by, id).await,
        ).status(202),
    ]
}

#[rustfmt::skip]
fn endpoints() -> Vec<Route> {
    vec![
        route("POST /api/v1/system/webhooks", "Register an endpoint",
            async |s, by, _, Json(fields)| s.register(by, fields).await,
        ).requiring(&["url", "events"])
        .status(201).message("Webhook endpoint registered. Save the secret — it won't be shown again."),
        route("GET /api/v1/system/webhooks", "List endpoints",
            async |s, by, _, List(filter, paging)| s.endpoints(by, filter, paging).await),
        route("GET /api/v1/system/webhooks/{id}", "Fetch an endpoint",
            async |s, by, id, ()| s.endpoint(by, id).await),
        route("PUT /api/v1/system/webhooks/{id}", "Change the given fields of an endpoint",
            async |s, by, id, Json(fields)| s.update(by, id, fields).await),
        route("DELETE /api/v1/system/webhooks/{id}", "Delete an endpoint; its history stays",
            async |s, by, id, ()| s.delete(by, id).await),
        route("POST /api/v1/system/webhooks/{id}/rotate", "Replace an endpoint's secret",
            async |s, by, id, Json(rotation)| s.rotate(by, id, rotation).await,
        ).message("Secret rotated. Subscriber must use this value immediately."),
        route("POST /api/v1/system/webhooks/{id}/test", "Queue a test event",
            async |s, by, id, ()| s.fire_test(by, id).await,
        ).status(202),
        route("POST /api/v1/system/webhooks/{id}/replay", "Queue dead-lettered and missed events",
            async |s, by, id, Json(replay)| s.replay(by, id, replay).await),
        route("POST /api/v1/system/webhooks/{id}/doctor", "Check the receiver with test events",
            async |s, by, id, ()| s.doctor(by, id).await),
        route("GET /api/v1/system/webhooks/{id}/stats", "Fetch an endpoint's backlog and health",
            async |s, by, id, ()| s.stats(by, id).await),
    ]
}

#[rustfmt::skip]
fn keys() -> Vec<Route> {
    vec![
        route("POST /api/v1/system/api-keys", "Create an API key",
            async |s, by, _, Json(key)| s.create_api_key(by, key).await,
        ).status(201).message("API key created. Save the secret — it won't be shown again."),
        route("GET /api/v1/system/api-keys", "List API keys",
            async |s, by, _, List(filter, paging)| s.api_keys(by, filter, paging).await),
        route("DELETE /api/v1/system/api-keys/{id}", "Revoke an API key",
            async |s, by, id, ()| s.revoke_api_key(by, id).await),
        route("GET /api/v1/system/signing-keys", "List the server's signing keys",
            async |s, by, _, List(NoFields {}, paging)| s.signing_keys(by, paging).await),
        route("POST /api/v1/system/signing-keys/rotate", "Replace one of the server's signing keys",
            async |s, by, _, Json(rotation)| s.rotate_signing_key(by, rotation).await),
        route("POST /api/v1/system/portal-links", "Make a single-use link to one tenant's panel",
            async |s, by, _, At(origin, Json(link))| s.create_portal_link(by, &origin, link).await,
        ).status(201),
    ]
}

#[rustfmt::skip]
fn status() -> Vec<Route> {
    vec![
        route("GET /api/v1/system/nodes", "List the nodes and their shares",
            async |s, by, _, ()| s.nodes(by).await),
        route("GET /metrics", "Fetch Prometheus metrics",
            async |s, by, _, ()| Ok(OpenMetrics(s.metrics(by).await))),
    ]
}
