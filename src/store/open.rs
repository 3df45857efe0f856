//! Opening and migrating a database.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, PgConnection};

use super::Store;
use super::db::Pool;
use super::writer::Writer;
use crate::domain::ids::new_id;
use crate::signing::Vault;

pub const DATABASE_FILE: &str = "outhook.db";
const LOCK_FILE: &str = "outhook.lock";

pub static SQLITE_MIGRATIONS: Migrator = sqlx::migrate!("migrations/sqlite");
pub static POSTGRES_MIGRATIONS: Migrator = sqlx::migrate!("migrations/postgres");

pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub enum Location {
    /// A data folder, and the lock that keeps other processes out of it.
    Folder(PathBuf, File),
    Postgres(Box<PgConnectOptions>),
}

impl Location {
    pub fn folder(data_dir: &Path) -> anyhow::Result<Location> {
        Ok(Location::Folder(
            data_dir.to_owned(),
            lock_folder(data_dir)?,
        ))
    }

    pub fn postgres(url: &str) -> anyhow::Result<Location> {
        Ok(Location::Postgres(Box::new(postgres_options(url)?)))
    }

    /// Whether an earlier start left a database in the folder.
    pub fn holds_database(&self) -> bool {
        matches!(self, Location::Folder(folder, _) if folder.join(DATABASE_FILE).exists())
    }
}

pub fn lock_folder(data_dir: &Path) -> anyhow::Result<File> {
    let folder = data_dir.display();
    let lock = private_file(&data_dir.join(LOCK_FILE))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => bail!(
            "the data folder {folder} is in use by another outhook process; \
             stop that one, or set another data_dir"
        ),
        Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {folder}")),
    }
}

fn private_file(path: &Path) -> anyhow::Result<File> {
    let file = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

/// Messages never repeat the URL, which may hold a password.
pub fn postgres_options(url: &str) -> anyhow::Result<PgConnectOptions> {
    let options = (url.parse::<PgConnectOptions>().ok())
        .filter(|_| url.starts_with("postgresql://") || url.starts_with("postgres://"))
        .context("database_url must read like postgresql://user:password@host:5432/database; check its sslmode and other parameters too")?;
    Ok(options
        .application_name("outhook")
        .disable_statement_logging())
}

pub async fn connect_postgres(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    let (host, port) = (options.get_host(), options.get_port());
    let cannot = format!("cannot connect to the PostgreSQL database at {host}:{port}");
    let mut connection = match tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await {
        Ok(Ok(connection)) => connection,
        Ok(Err(sqlx::Error::Database(refusal))) => bail!("{cannot}: {}", refusal.message()),
        Ok(Err(sqlx::Error::Io(cause))) if cause.kind() == ErrorKind::NotFound => {
            bail!("{cannot}: a certificate, key or socket that database_url names does not exist")
        }
        Ok(Err(cause)) => bail!("{cannot}: {cause}"),
        Err(_) => bail!("{cannot}: no answer within 5 s"),
    };
    // Any other would refuse a commit, again and again, for one letter in a receiver's answer.
    let encoding = sqlx::query_scalar("SHOW server_encoding");
    let encoding: String = encoding.fetch_one(&mut connection).await?;
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&&*encoding),
        "the PostgreSQL database has the encoding {encoding}; make one with \
         createdb --encoding UTF8 --template template0"
    );
    Ok(connection)
}

pub fn migration_failed(error: MigrateError) -> anyhow::Error {
    match error {
        MigrateError::VersionMissing(version) => anyhow!(
            "the database has format version {version}, from a newer release of Outhook; \
             upgrade this binary, or restore a backup"
        ),
        other => anyhow!("cannot prepare the database: {other}"),
    }
}

struct Pools {
    writer: Pool,
    readers: Pool,
    queue_readers: Pool,
}

/// SQLite otherwise takes one lock, for all connections, around every allocation.
fn turn_off_memory_statistics() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: this option takes one int. It is set before the process opens a database, and
    // SQLite refuses it harmlessly afterwards.
    ONCE.call_once(|| unsafe {
        libsqlite3_sys::sqlite3_config(libsqlite3_sys::SQLITE_CONFIG_MEMSTATUS, 0);
    });
}

async fn open_sqlite(file: &Path) -> anyhow::Result<Pools> {
    turn_off_memory_statistics();
    // SQLite gives its other files the mode of this one. Closing a second handle would drop
    // SQLite's locks, so this happens before it opens the file.
    private_file(file)?;
    let shared = SqliteConnectOptions::new()
        .filename(file)
        .busy_timeout(BUSY_TIMEOUT)
        .pragma("temp_store", "MEMORY")
        .statement_cache_capacity(200)
        .row_buffer_size(1024)
        .disable_statement_logging();
    let writing = (shared.clone())
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .foreign_keys(false)
        // Erased payloads and secrets must not linger in free pages.
        .pragma("secure_delete", "ON")
        .vfs(super::scrub::vfs())
        .pragma("cache_size", "-16384")
        .pragma("wal_autocheckpoint", "4000")
        .pragma("journal_size_limit", "25165824");

    let pool = |size, options| {
        let pool = PoolOptions::new()
            .max_connections(size)
            .test_before_acquire(false);
        pool.idle_timeout(None)
            .max_lifetime(None)
            .connect_lazy_with(options)
    };
    let writer = pool(1, writing);
    let opened = writer.acquire().await.map_err(|error| anyhow!("{error}"));
    drop(opened.with_context(|| format!("cannot open {}", file.display()))?);
    SQLITE_MIGRATIONS
        .run(&writer)
        .await
        .map_err(migration_failed)?;

    let reading = shared.pragma("query_only", "ON");
    Ok(Pools {
        writer: Pool::Sqlite(writer),
        readers: Pool::Sqlite(pool(4, reading.clone())),
        queue_readers: Pool::Sqlite(pool(2, reading)),
    })
}

async fn open_postgres(options: PgConnectOptions) -> anyhow::Result<Pools> {
    let mut connection = connect_postgres(&options).await?;
    // The migrator holds an advisory lock, so nodes may start together.
    POSTGRES_MIGRATIONS
        .run(&mut connection)
        .await
        .map_err(migration_failed)?;
    connection.close().await?;

    let shared = options.options([
        // What a node reads under the lock must include all that committed while it waited.
        ("default_transaction_isolation", "read committed"),
        ("jit", "off"),
        // Tables grow faster than their statistics. A plan that was kept from when one was empty
        // would read all of it for each commit.
        ("plan_cache_mode", "force_custom_plan"),
        ("enable_seqscan", "off"),
    ]);
    let by_index = shared.clone().options([
        ("enable_bitmapscan", "off"),
        ("enable_hashjoin", "off"),
        ("enable_mergejoin", "off"),
    ]);
    let writing = by_index.clone().options([
        // Evicts a node that froze while it held the lock.
        ("idle_in_transaction_session_timeout", "3s"),
        // The same, if it froze or vanished while rows were being sent to it.
        ("tcp_user_timeout", "3000"),
        ("lock_timeout", "8s"),
    ]);
    let pool = |size, options, wait| {
        let pool = PoolOptions::new().max_connections(size);
        Pool::Postgres(
            pool.acquire_timeout(Duration::from_secs(wait))
                .connect_lazy_with(options),
        )
    };
    Ok(Pools {
        writer: pool(1, writing, 1),
        readers: pool(6, shared, 3),
        queue_readers: pool(3, by_index, 5),
    })
}

impl Store {
    /// Nothing is written until the writer runs.
    pub async fn open(location: Location, vault: Vault) -> anyhow::Result<(Arc<Store>, Writer)> {
        let (pools, log_file, folder_lock, node_id) = match location {
            Location::Folder(folder, lock) => {
                let pools = open_sqlite(&folder.join(DATABASE_FILE)).await?;
                (
                    pools,
                    Some(folder.join(format!("{DATABASE_FILE}-wal"))),
                    Some(lock),
                    None,
                )
            }
            Location::Postgres(options) => (
                open_postgres(*options).await?,
                None,
                None,
                Some(new_id("node")),
            ),
        };
        let store = Arc::new(Store {
            readers: pools.readers,
            queue_readers: pools.queue_readers,
            inbox: Default::default(),
            vault,
            node_id,
            known_types: Default::default(),
            key_cache: Default::default(),
            nonces: Default::default(),
            budget: Default::default(),
            metrics: Default::default(),
            _folder_lock: folder_lock,
        });
        // Every database has sealed signing keys, so reading them tries the master key.
        store.signing_keys().await?;
        let writer = Writer::new(store.clone(), pools.writer, log_file);
        Ok((store, writer))
    }
}
