//! What all runs share: the receiver, the DNS server, a folder and the expensive fixtures.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::dns;
use crate::receiver::Receiver;
use crate::workloads::{Backlog, History};

pub struct Rig {
    pub receiver: Receiver,
    pub nameserver: SocketAddr,
    pub ca_file: PathBuf,
    pub dir: PathBuf,
    pub history: OnceCell<History>,
    pub backlog: OnceCell<Backlog>,
    pub tenants: OnceCell<TempDir>,
    scale: f64,
    _certificates: TempDir,
}

impl Rig {
    pub fn new(dir: &Path, scale: f64) -> Result<Self> {
        let certificates = TempDir::with_prefix_in("outhook-bench-", dir)?;
        let ca_file = certificates.path().join("ca.pem");
        Ok(Self {
            receiver: Receiver::start(&ca_file)?,
            nameserver: dns::start()?,
            ca_file,
            dir: dir.to_owned(),
            history: OnceCell::new(),
            backlog: OnceCell::new(),
            tenants: OnceCell::new(),
            scale,
            _certificates: certificates,
        })
    }

    pub fn scaled(&self, count: usize) -> usize {
        (count as f64 * self.scale).ceil().max(1.0) as usize
    }

    pub fn folder(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("outhook-bench-", &self.dir)?)
    }

    /// Copies a stopped server's data, and syncs it so that no run pays for the copy.
    pub fn copy_of(&self, data: &TempDir) -> Result<TempDir> {
        let copy = self.folder()?;
        for entry in fs::read_dir(data.path())? {
            let entry = entry?;
            let target = copy.path().join(entry.file_name());
            fs::copy(entry.path(), &target)?;
            File::open(target)?.sync_all()?;
        }
        Ok(copy)
    }
}
