pub async fn backup(_data_dir: &std::path::Path, _file: &std::path::Path) -> anyhow::Result<()> {
    anyhow::bail!("backup is not built yet")
}
