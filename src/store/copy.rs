pub async fn copy_to_postgres(
    _data_dir: &std::path::Path,
    _url: &str,
    _progress: impl FnMut(u64, u64),
) -> anyhow::Result<Vec<(&'static str, u64)>> {
    anyhow::bail!("copy-to is not built yet")
}
