//! `outhook backup` and `outhook copy-to`, which work on the data folder and need no server.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, json};

use super::json::Json;
use super::output::{self, Output};
use crate::config::{Config, MASTER_KEY_FILE};
use crate::store;

pub async fn backup(config: &Config, file: &Path, out: Output) -> Result<()> {
    ensure!(
        config.database_url.is_none(),
        "database_url is set, so the data is in PostgreSQL: back it up with pg_dump, \
         and keep master_key too"
    );
    store::backup(&config.data_dir, file).await?;

    let file = file.display().to_string();
    let reminder = format!(
        "Keep the master key too ({}). It is not in the backup, which cannot be restored without it.",
        master_key_place(config)
    );
    out.show(&Json::of(&json!({"file": file, "note": reminder})), || {
        output::line(format!("Wrote {file}."))?;
        output::line(&reminder)
    })
}

pub async fn copy_to(config: &Config, url: &str, out: Output) -> Result<()> {
    let bar = output::progress(0, "rows");
    let copied = store::copy_to_postgres(&config.data_dir, url, move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })
    .await?;

    let counts: Map<_, _> = copied
        .iter()
        .map(|&(table, rows)| (table.into(), rows.into()))
        .collect();
    out.show(&Json::of(&json!({"rows": counts})), || {
        let rows = copied
            .iter()
            .map(|(table, rows)| [table.to_string(), rows.to_string()]);
        output::table([["TABLE".into(), "ROWS".into()]].into_iter().chain(rows))?;
        output::line("")?;
        output::line("Copied, and the counts match. The SQLite files are unchanged.")?;
        output::line(format!(
            "Now set database_url on every node, and master_key to the same key as here ({}).",
            master_key_place(config)
        ))
    })
}

fn master_key_place(config: &Config) -> String {
    match config.master_key {
        Some(_) => "the master_key setting".into(),
        None => config.data_dir.join(MASTER_KEY_FILE).display().to_string(),
    }
}
