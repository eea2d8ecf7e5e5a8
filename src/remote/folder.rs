//! Where the sockets are. Each is named after its process's id.

use nix::unistd::geteuid;
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};

const VARIABLE: &str = "VERNIER_SOCKET_DIR";
const PREFIX: &str = "vernier_rs-";

fn from_environment(name: &str) -> Option<PathBuf> {
    path::absolute(std::env::var_os(name)?).ok()
}

/// The folders that the default one may be in, the best first. `su` and `sudo` can leave another
/// user's `XDG_RUNTIME_DIR` set.
fn parents() -> Vec<PathBuf> {
    let is_own = |folder: &PathBuf| {
        fs::metadata(folder).is_ok_and(|status| status.uid() == geteuid().as_raw())
    };
    let runtime = from_environment("XDG_RUNTIME_DIR").filter(is_own);
    let temporary = from_environment("TMPDIR").filter(|folder| folder.is_dir());
    Vec::from_iter(runtime.into_iter().chain(temporary).chain(["/tmp".into()]))
}

/// The folder for this process's socket.
pub fn own() -> PathBuf {
    let default = || parents()[0].join(format!("{PREFIX}{}", geteuid()));
    from_environment(VARIABLE).unwrap_or_else(default)
}

/// The folders that a client looks in. A service seldom has a shell's variables, so those are all
/// the default ones, and for root, every user's.
pub fn searched() -> Result<Vec<PathBuf>, String> {
    if let Some(folder) = from_environment(VARIABLE) {
        if folder.symlink_metadata().is_ok() {
            check(&folder, geteuid().is_root())?;
        }
        return Ok(vec![folder]);
    }
    let inside = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let is_named_for_sockets = |folder: &PathBuf| {
        let name = folder.file_name().and_then(|name| name.to_str());
        name.and_then(|name| name.strip_prefix(PREFIX))
            .is_some_and(|user| user.parse::<u32>().is_ok())
    };
    let parents = parents().into_iter().chain(inside("/run/user".as_ref()));
    let mut folders = vec![own()];
    for folder in parents.flat_map(|parent| inside(&parent)) {
        if is_named_for_sockets(&folder) && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.retain(|folder| !folder.exists() || check(folder, geteuid().is_root()).is_ok());
    Ok(folders)
}

/// Makes the folder if it isn't there, and refuses one that anybody else could use.
pub fn prepare(folder: &Path) -> Result<(), String> {
    match DirBuilder::new().recursive(true).mode(0o700).create(folder) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
            Err(format!("can't make {folder:?}: {cause}"))
        }
        _ => check(folder, false),
    }
}

fn check(folder: &Path, may_be_anothers: bool) -> Result<(), String> {
    // A trailing slash would have a link followed.
    let status = fs::symlink_metadata(folder.components().as_path())
        .map_err(|cause| format!("can't use {folder:?}: {cause}"))?;
    let fault = if status.is_symlink() {
        "is a link, and must be a folder".into()
    } else if !status.is_dir() {
        "isn't a folder".into()
    } else if status.uid() != geteuid().as_raw() && !may_be_anothers {
        format!("belongs to user {}, and must be your own", status.uid())
    } else if status.mode() & 0o077 != 0 {
        let mode = status.mode() & 0o777;
        format!("has mode {mode:o}, and must be private: chmod 700")
    } else {
        return Ok(());
    };
    Err(format!("the socket folder {folder:?} {fault}"))
}
