//! Figures about all endpoints, or all of one tenant's. None of them reads a whole large table.

use super::Store;
use super::db::{Conn, Sql};
use super::endpoints::{ENDPOINT_COLUMNS, EndpointRow};
use super::stats::{HOURS_SHOWN, HourStats, hours};
use super::status::{DEAD, NOT_SUCCESS, UNFINISHED};
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::time::{DAY, HOUR, MINUTE, Micros};

/// Counting stops here.
pub const MOST_COUNTED: i64 = 100_000;

/// No endpoint has this number; its rows in `endpoint_hours` are the sums of finished hours.
const ALL_ENDPOINTS: i64 = 0;
const OF_TENANT: &str = "endpoint_seq IN (SELECT seq FROM endpoints WHERE tenant = $1)";

pub struct Totals {
    pub hours: Vec<HourStats>,
    pub backlog: i64,
    /// Among the deliveries of the last day.
    pub dead_letters: i64,
}

#[derive(sqlx::FromRow)]
struct HealthRow {
    #[sqlx(flatten)]
    endpoint: EndpointRow,
    last_success_at: Option<Micros>,
    failing_since: Option<Micros>,
}

pub struct Health {
    pub endpoint: Endpoint,
    pub last_success_at: Option<Micros>,
    pub failing_since: Option<Micros>,
}

/// The latest hour that has its sum, or else the last one that is too old to be shown.
async fn last_summed_hour(conn: &mut Conn, now: Micros) -> Result<i64> {
    let summed = hours(
        conn,
        "endpoint_seq = $1",
        ALL_ENDPOINTS.into(),
        now,
        HOURS_SHOWN,
    )
    .await?;
    Ok(summed
        .last()
        .map_or(now / HOUR - HOURS_SHOWN, |it| it.hour.0 / HOUR))
}

async fn hours_of_all(conn: &mut Conn, now: Micros) -> Result<Vec<HourStats>> {
    let sums = || ALL_ENDPOINTS.into();
    let mut all = hours(conn, "endpoint_seq = $1", sums(), now, HOURS_SHOWN).await?;
    let unsummed = all
        .last()
        .map_or(HOURS_SHOWN, |it| now / HOUR - it.hour.0 / HOUR);
    if unsummed > 0 {
        all.extend(hours(conn, "endpoint_seq > $1", sums(), now, unsummed).await?);
    }
    Ok(all)
}

async fn count_deliveries(conn: &mut Conn, condition: &str, tenant: Option<&str>) -> Result<i64> {
    let (index, whose, values) = match tenant {
        Some(tenant) => ("deliveries_queued", OF_TENANT, vec![tenant.into()]),
        None => ("deliveries_by_status", "true", Vec::new()),
    };
    let index = conn.using(index);
    let text = format!(
        "SELECT count(*) FROM (SELECT 1 FROM deliveries d {index}
         WHERE {condition} AND {whose} LIMIT {MOST_COUNTED}) AS counted"
    );
    Ok(conn.number(Sql::new(text, values)).await?.unwrap_or(0))
}

fn health_query() -> Sql {
    sql!(
        "SELECT {ENDPOINT_COLUMNS}, h.last_success_at, h.failing_since
         FROM endpoints n LEFT JOIN endpoint_health h ON h.endpoint_seq = n.seq
         WHERE n.deleted_at IS NULL"
    )
}

impl Store {
    pub async fn totals(&self, tenant: Option<&str>, now: Micros) -> Result<Totals> {
        let conn = &mut self.read().await?;
        let first = conn.first_seq_from("deliveries", now - DAY).await?;
        let dead = format!("{NOT_SUCCESS} AND d.status = {DEAD} AND d.seq >= {first}");
        Ok(Totals {
            hours: match tenant {
                Some(tenant) => hours(conn, OF_TENANT, tenant.into(), now, HOURS_SHOWN).await?,
                None => hours_of_all(conn, now).await?,
            },
            backlog: count_deliveries(conn, UNFINISHED, tenant).await?,
            dead_letters: count_deliveries(conn, &dead, tenant).await?,
        })
    }

    /// Adds up the hours that are over, which leaves the overview only the present one to add.
    pub async fn sum_finished_hours(&self, now: Micros) -> Result<()> {
        let first = last_summed_hour(&mut self.read().await?, now).await? + 1;
        // A commit that began in an hour may end in the next.
        for hour in first..(now - MINUTE) / HOUR {
            let any = sql!(
                "SELECT hour FROM endpoint_hours WHERE hour = $1 LIMIT 1",
                hour
            );
            if self.read().await?.number(any).await?.is_none() {
                continue;
            }
            let insert = sql!(
                "INSERT INTO endpoint_hours
                 SELECT hour, {ALL_ENDPOINTS}, sum(successes), sum(failures), sum(total_latency),
                     max(max_latency)
                 FROM endpoint_hours WHERE hour = $1 GROUP BY hour ON CONFLICT DO NOTHING",
                hour,
            );
            self.maintain(async move |tx| tx.conn.run(insert).await)
                .await?;
        }
        Ok(())
    }

    /// Up to `limit` each of the endpoints whose last attempt failed and of those that send nothing.
    pub async fn troubled_endpoints(
        &self,
        tenant: Option<&str>,
        now: Micros,
        limit: i64,
    ) -> Result<Vec<Health>> {
        let mut failing = health_query();
        // A subquery, so that SQLite looks through the narrow table and not through the endpoints.
        failing.push(
            "AND n.seq IN (SELECT endpoint_seq FROM endpoint_health WHERE failing_since IS NOT NULL)",
        );
        failing.push_value("AND n.silent_until <=", now);
        failing.and_equals("n.tenant", tenant);
        failing.push_value("ORDER BY h.failing_since LIMIT", limit);
        let mut silent = health_query();
        // The first comparison repeats the partial index's.
        silent.push_value("AND n.silent_until > 0 AND n.silent_until >", now);
        silent.and_equals("n.tenant", tenant);
        silent.push_value("ORDER BY n.silent_until DESC, n.version DESC LIMIT", limit);
        let mut troubled = self.read_health(failing).await?;
        troubled.extend(self.read_health(silent).await?);
        Ok(troubled)
    }

    /// Leaves out those that were deleted.
    pub async fn health_of(&self, endpoint_ids: &[&str]) -> Result<Vec<Health>> {
        let mut query = health_query();
        query.push("AND n.id IN (NULL");
        for id in endpoint_ids {
            query.push_value(",", *id);
        }
        query.push(")");
        self.read_health(query).await
    }

    async fn read_health(&self, query: Sql) -> Result<Vec<Health>> {
        let rows: Vec<HealthRow> = self.read().await?.all(query).await?;
        let open = |row: HealthRow| {
            let endpoint = row.endpoint.open(&self.vault)?;
            Ok(Health {
                last_success_at: row.last_success_at,
                failing_since: row
                    .failing_since
                    .filter(|since| *since >= endpoint.enabled_at),
                endpoint,
            })
        };
        rows.into_iter().map(open).collect()
    }
}
