//! A container without a runtime: an image's files as a read-only root, in a user namespace.

use std::fs;
use std::path::Path;
use std::process::Command;

use nodeseal_tests::isolated;

/// Runs `program` inside `root` as `user`, with no variables but `env`. It can write only in `writable`.
pub(super) fn container(
    root: &Path,
    user: &str,
    writable: &[&str],
    env: &[String],
    program: &[&str],
) -> Command {
    const SCRIPT: &str = r#"
        root=$1 writable=$2; shift 2
        mount --bind "$root" "$root"
        for folder in /proc /dev; do mount --rbind $folder "$root$folder"; done
        for folder in $writable; do mount --bind "$root$folder" "$root$folder"; done
        mount -o remount,bind,ro "$root"
        exec env -i "$@""#;
    for folder in ["proc", "dev"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    let mut command = isolated("unshare", &["--map-root-user", "--mount", "sh", "-ec", SCRIPT, "sh"]);
    command.arg(root).arg(writable.join(" ")).args(env);
    command.args(["unshare", "--map-user", user, "--map-group", user, "--root"]).arg(root).args(program);
    command
}
