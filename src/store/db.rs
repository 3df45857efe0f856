//! One way to run a statement on either database.

use std::mem::take;

use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, PgPool, Postgres, Sqlite, SqlitePool};

use crate::domain::error::{Error, Result};

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Error {
        Error::Unavailable(format!("the database failed: {error}"))
    }
}

/// A stored value that does not read back.
pub fn damaged(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("a stored {what} cannot be read: {cause}"))
}

/// Nulls are typed, because PostgreSQL fixes a statement's types when it is first run.
pub enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

macro_rules! values_from {
    ($($source:ty => |$name:ident| $value:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($name: $source) -> Value {
                $value
            }
        }
    )*};
}

values_from! {
    i64 => |number| Value::Int(Some(number));
    Option<i64> => |number| Value::Int(number);
    String => |text| Value::Text(Some(text));
    &str => |text| Value::Text(Some(text.to_owned()));
    &String => |text| Value::Text(Some(text.clone()));
    Option<&str> => |text| Value::Text(text.map(str::to_owned));
    Vec<u8> => |bytes| Value::Bytes(bytes);
}

/// The text is ours alone; whatever a user wrote goes in `values`.
#[derive(Default)]
pub struct Sql {
    text: String,
    values: Vec<Value>,
}

impl Sql {
    pub fn new(text: String, values: Vec<Value>) -> Sql {
        Sql { text, values }
    }

    pub fn push(&mut self, text: &str) {
        self.text.push(' ');
        self.text.push_str(text);
    }

    /// Appends `text` and then a placeholder for `value`.
    pub fn push_value(&mut self, text: &str, value: impl Into<Value>) {
        self.values.push(value.into());
        self.push(&format!("{text} ${}", self.values.len()));
    }

    /// Appends another statement, and renumbers its placeholders to follow these.
    fn append(&mut self, next: Sql) {
        let mut pieces = next.text.split('$');
        self.text.extend(pieces.next());
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            self.text.push('$');
            if let Ok(number) = piece[..piece.len() - rest.len()].parse::<usize>() {
                self.text
                    .push_str(&(number + self.values.len()).to_string());
            }
            self.text.push_str(rest);
        }
        self.values.extend(next.values);
    }

    /// For SQLite, which runs them in order and stops at the first that fails.
    fn one_after_another(statements: impl IntoIterator<Item = Sql>) -> Sql {
        let mut all = Sql::default();
        for statement in statements {
            all.append(statement);
            all.push(";");
        }
        all
    }

    /// For PostgreSQL, which takes values for only one statement at a time.
    fn side_by_side(statements: Vec<Sql>) -> Sql {
        let mut all = Sql::default();
        for (number, statement) in statements.into_iter().enumerate() {
            let lead = if number == 0 { "WITH" } else { "," };
            all.push(&format!("{lead} write_{number} AS ("));
            all.append(statement);
            all.push(")");
        }
        all.push("SELECT");
        all
    }

    /// Adds `AND column = value` if there is a value.
    pub fn and_equals(&mut self, column: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.push_value(&format!("AND {column} ="), value);
        }
    }
}

pub trait Record:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl<T> Record for T where
    T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

#[derive(Clone)]
pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Pool {
    /// Boxed, or every request's future would carry kilobytes for a read that it seldom makes.
    pub async fn acquire(&self) -> Result<Conn> {
        Ok(match self {
            Pool::Sqlite(pool) => Conn::Sqlite(Box::pin(pool.acquire()).await?, Vec::new()),
            Pool::Postgres(pool) => Conn::Postgres(Box::pin(pool.acquire()).await?, Vec::new()),
        })
    }

    pub async fn close(&self) {
        match self {
            Pool::Sqlite(pool) => pool.close().await,
            Pool::Postgres(pool) => pool.close().await,
        }
    }
}

/// A connection, and the statements that were deferred on it.
pub enum Conn {
    Sqlite(PoolConnection<Sqlite>, Vec<Sql>),
    Postgres(PoolConnection<Postgres>, Vec<Sql>),
}

/// The same code for both variants, which have different types.
macro_rules! on_either {
    ($self:ident, |$conn:ident| $body:expr) => {
        match $self {
            Conn::Sqlite($conn, _) => $body,
            Conn::Postgres($conn, _) => $body,
        }
    };
}

macro_rules! bound {
    ($query:path, $sql:ident) => {
        $sql.values.into_iter().fold(
            $query(AssertSqlSafe($sql.text)),
            |query, value| match value {
                Value::Int(number) => query.bind(number),
                Value::Text(text) => query.bind(text),
                Value::Bytes(bytes) => query.bind(bytes),
            },
        )
    };
}

impl Conn {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Conn::Postgres(..))
    }

    /// Names the index for SQLite, which has no statistics to choose by.
    pub fn using(&self, index: &str) -> String {
        if self.is_postgres() {
            String::new()
        } else {
            format!("INDEXED BY {index}")
        }
    }

    /// The function that gives the larger of two numbers.
    pub fn greatest(&self) -> &'static str {
        if self.is_postgres() {
            "greatest"
        } else {
            "max"
        }
    }

    fn deferred(&mut self) -> &mut Vec<Sql> {
        let (Conn::Sqlite(_, deferred) | Conn::Postgres(_, deferred)) = self;
        deferred
    }

    /// Holds a write back until the next statement that is not deferred, since a round trip costs
    /// more than most writes. Those that are held together must not touch each other's rows.
    pub fn defer(&mut self, sql: Sql) {
        self.deferred().push(sql);
    }

    /// Begins or ends a transaction or a savepoint. On SQLite that too is deferred.
    pub async fn control(&mut self, statement: impl Into<String>) -> Result<()> {
        if self.is_postgres() {
            return self.script(statement).await;
        }
        self.defer(Sql::new(statement.into(), Vec::new()));
        Ok(())
    }

    pub async fn run_deferred(&mut self) -> Result<()> {
        let sql = match take(self.deferred()) {
            none if none.is_empty() => return Ok(()),
            writes if self.is_postgres() => Sql::side_by_side(writes),
            writes => Sql::one_after_another(writes),
        };
        self.execute(sql).await.map(drop)
    }

    /// Ends a failed transaction, and gives the connection back if it can be used again.
    pub async fn abort(mut self) -> Option<Conn> {
        self.deferred().clear();
        if let Conn::Postgres(conn, _) = &mut self {
            conn.close_on_drop();
            return None;
        }
        // This fails if the error has already ended the transaction.
        drop(self.script("ROLLBACK").await);
        Some(self)
    }

    /// Runs a statement and counts the rows that it changed.
    pub async fn run(&mut self, sql: Sql) -> Result<i64> {
        self.run_deferred().await?;
        self.execute(sql).await
    }

    async fn execute(&mut self, sql: Sql) -> Result<i64> {
        let changed = on_either!(self, |conn| {
            bound!(sqlx::query, sql)
                .execute(&mut **conn)
                .await?
                .rows_affected()
        });
        Ok(changed as i64)
    }

    /// Runs statements that take no values, in one round trip.
    pub async fn script(&mut self, script: impl Into<String>) -> Result<()> {
        self.run_deferred().await?;
        let script = sqlx::raw_sql(AssertSqlSafe(script.into()));
        Ok(on_either!(self, |conn| script
            .execute(&mut **conn)
            .await
            .map(drop))?)
    }

    pub async fn all<T: Record>(&mut self, mut sql: Sql) -> Result<Vec<T>> {
        match self {
            Conn::Sqlite(_, deferred) if !deferred.is_empty() => {
                sql = Sql::one_after_another(deferred.drain(..).chain([sql]));
            }
            _ => self.run_deferred().await?,
        }
        Ok(on_either!(self, |conn| bound!(sqlx::query_as, sql)
            .fetch_all(&mut **conn)
            .await?))
    }

    pub async fn first<T: Record>(&mut self, sql: Sql) -> Result<Option<T>> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    pub async fn one<T: Record>(&mut self, sql: Sql) -> Result<T> {
        self.first(sql)
            .await?
            .ok_or_else(|| sqlx::Error::RowNotFound.into())
    }

    pub async fn number(&mut self, sql: Sql) -> Result<Option<i64>> {
        Ok(self
            .first::<(Option<i64>,)>(sql)
            .await?
            .and_then(|(number,)| number))
    }

    pub async fn numbers(&mut self, sql: Sql) -> Result<Vec<i64>> {
        Ok(self
            .all::<(i64,)>(sql)
            .await?
            .into_iter()
            .map(|(number,)| number)
            .collect())
    }
}
