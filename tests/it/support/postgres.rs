use std::process::Command;

use url::Url;
use uuid::Uuid;

/// A fresh PostgreSQL database, dropped with this value.
pub struct Database {
    pub url: String,
    admin_url: String,
    name: String,
}

impl Database {
    /// On the PostgreSQL server that `OUTHOOK_TEST_CLUSTER` names.
    pub fn create() -> Self {
        Self::create_with("")
    }

    /// With these options of `CREATE DATABASE`.
    pub fn create_with(options: &str) -> Self {
        let admin_url = std::env::var("OUTHOOK_TEST_CLUSTER")
            .expect("OUTHOOK_TEST_CLUSTER must name a PostgreSQL server; scripts/test starts one");
        Self::make(&admin_url, options)
    }

    pub fn create_on(admin_url: &str) -> Self {
        Self::make(admin_url, "")
    }

    fn make(admin_url: &str, options: &str) -> Self {
        let name = format!("outhook_{}", Uuid::now_v7().simple());
        psql(admin_url, &format!("CREATE DATABASE {name} {options}")).unwrap();
        let mut url = Url::parse(admin_url).unwrap();
        url.set_path(&name);
        Self {
            url: url.into(),
            admin_url: admin_url.into(),
            name,
        }
    }

    /// Runs SQL and gives its rows, one a line.
    pub fn query(&self, sql: &str) -> String {
        psql(&self.url, sql).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let sql = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        // A test may have stopped its own PostgreSQL server by now.
        let _ = psql(&self.admin_url, &sql);
    }
}

fn psql(url: &str, sql: &str) -> Result<String, String> {
    let finished = super::run(Command::new("psql").args(["-XAtq", "-d", url, "-c", sql]));
    match finished.code {
        Some(0) => Ok(finished.stdout.trim().into()),
        _ => Err(finished.stderr),
    }
}
