//! A small disk that really fills up.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;

use crate::{Host, Process, Scratch};

/// A tmpfs in a mount namespace of its own, reached through the process that holds it.
pub struct Disk {
    root: PathBuf,
    _holder: Process,
    _dir: Scratch,
}

impl Disk {
    /// Mounts one of this many KiB.
    pub async fn new(kibibytes: u64) -> Self {
        let _dir = Scratch::new("disk");
        let script =
            format!(r#"mount -t tmpfs -o size={kibibytes}k tmpfs "$0" && echo up && exec sleep infinity"#);
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount", "sh", "-c", &script]).arg(_dir.path());
        let _holder = Process::spawn(&command, _dir.join("mount.log"));
        _holder
            .eventually("the disk is mounted", async || _holder.log().ends_with("up\n").then_some(()))
            .await;
        let root = format!("/proc/{}/root{}", _holder.pid(), _dir.path().display()).into();
        Self { root, _holder, _dir }
    }

    /// Takes the audit log of a host that has not started.
    pub fn hold_audit_log(&self, host: &Host) {
        let file = self.root.join(format!("{}.jsonl", host.admin_address().ip()));
        std::os::unix::fs::symlink(file, host.dir.join("audit.jsonl")).expect("a link");
    }

    /// Uses up every free page. A file can still grow to the end of its last one, in the middle of a write.
    pub fn fill(&self) {
        let mut ballast = File::create(self.root.join("ballast")).expect("a file");
        let end = io::copy(&mut io::repeat(0), &mut ballast).expect_err("the disk has an end");
        assert_eq!(end.kind(), ErrorKind::StorageFull);
    }

    /// Undoes [`Disk::fill`].
    pub fn free(&self) {
        fs::remove_file(self.root.join("ballast")).expect("the disk is full");
    }
}
