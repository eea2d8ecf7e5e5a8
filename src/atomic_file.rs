//! Writes a file so that a reader sees the old one or the whole new one, never a part.
//!
//! Every file of the gem's is written here, in one call without the GVL. In Ruby each step would
//! release the GVL, and in a busy process wait a second or more to get it back.

use crate::os::{self, signal, spare_descriptor};
use nix::unistd::{AccessFlags, access};
use std::ffi::OsString;
use std::fs::{self, DirBuilder, DirEntry, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const DRAFT_PREFIX: &str = ".vernier_rs-";
const DRAFT_SUFFIX: &str = ".tmp";
/// How long a draft must have been untouched before it may be removed.
const STALE_AFTER: Duration = Duration::from_secs(60);

/// Where a file goes. Its name is in the two parts that a number goes between if the name is taken.
pub struct Target {
    pub stem: OsString,
    pub extension: OsString,
    /// Whether it takes the place, and the permissions, of a file that has the name.
    pub replaces: bool,
    pub creates_folders: bool,
    /// Whether only its owner may read it, as for any new file in a shared temporary folder.
    pub is_private: bool,
}

impl Target {
    fn path(&self, number: u32) -> PathBuf {
        let mut path = self.stem.clone();
        if number > 1 {
            path.push(format!("-{number}"));
        }
        path.push(&self.extension);
        path.into()
    }
}

/// Returns the file's path. After a failure there is no trace of the attempt.
pub fn write(
    target: &Target,
    mut fill: impl FnMut(&File) -> io::Result<()>,
) -> io::Result<PathBuf> {
    spare_descriptor::lending(|| signal::without_write_signals(|| attempt(target, &mut fill)))
}

fn attempt(target: &Target, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<PathBuf> {
    let path = target.path(1);
    let folder = path.parent().unwrap_or(Path::new("/"));
    let old = fs::metadata(&path).ok().filter(|_| target.replaces);
    // An empty file has nothing to lose, and whoever made it may hold it open, as Tempfile does.
    if old
        .as_ref()
        .is_some_and(|old| old.len() == 0 || access(folder, AccessFlags::W_OK).is_err())
    {
        let file = File::create(&path)?;
        fill(&file).inspect_err(|_| _ = file.set_len(0))?;
        return Ok(path);
    }
    let mode = match old {
        Some(old) => old.permissions().mode() & 0o777,
        None if target.is_private || is_shared(folder) => 0o600,
        None => 0o666,
    };
    let mut created = TemporaryFile::create(folder, mode);
    // Another process may remove an empty folder as soon as it is made.
    for _ in 0..3 {
        if target.creates_folders && matches!(&created, Err(it) if it.kind() == ErrorKind::NotFound)
        {
            created = create_folders(folder).and_then(|()| TemporaryFile::create(folder, mode));
        }
    }
    let (temporary, file) = created?;
    fill(&file)?;
    if target.replaces {
        return fs::rename(&temporary.0, &path).map(|()| path);
    }
    temporary.take_free_name(target)
}

/// Whether it is like `/tmp`: sticky, and writable by all.
fn is_shared(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|it| it.permissions().mode() & 0o1002 == 0o1002)
}

fn create_folders(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|it| it.exists());
    let mode = if nearest.is_some_and(is_shared) {
        0o700
    } else {
        0o777
    };
    DirBuilder::new().recursive(true).mode(mode).create(folder)
}

/// Removes the entry if it is a draft whose writer has died. A live writer holds a lock on its
/// draft, from just after making it.
pub fn remove_if_stale_draft(entry: &DirEntry) {
    let is_stale = || {
        let name = entry.file_name();
        let numbers = name
            .to_str()?
            .strip_prefix(DRAFT_PREFIX)?
            .strip_suffix(DRAFT_SUFFIX)?;
        let (pid, time) = numbers.split_once('-')?;
        pid.parse::<u32>().ok().zip(time.parse::<u64>().ok())?;
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        let age = metadata.modified().ok()?.elapsed().ok()?;
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let open = || {
            File::options()
                .read(true)
                .custom_flags(flags)
                .open(entry.path())
        };
        Some(age > STALE_AFTER && try_lock(&open().ok()?, libc::LOCK_SH))
    };
    if is_stale() == Some(true) {
        let _ = fs::remove_file(entry.path());
    }
}

/// False only if another holds a lock. Not every file system has them.
fn try_lock(file: &File, kind: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer, and the descriptor is open while `file` is borrowed.
    let status = unsafe { libc::flock(file.as_raw_fd(), kind | libc::LOCK_NB) };
    status == 0 || io::Error::last_os_error().kind() != ErrorKind::WouldBlock
}

/// A draft: a hidden file beside the target, which is removed when this is dropped.
struct TemporaryFile(PathBuf);

impl TemporaryFile {
    fn create(folder: &Path, mode: u32) -> io::Result<(Self, File)> {
        // Two threads may read the same time, since macOS's clock counts microseconds.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let path = folder.join(format!(
            "{DRAFT_PREFIX}{}-{}{DRAFT_SUFFIX}",
            std::process::id(),
            os::now() + COUNT.fetch_add(1, Relaxed) % 1000
        ));
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&path)?;
        try_lock(&file, libc::LOCK_EX);
        Ok((Self(path), file))
    }

    fn take_free_name(&self, target: &Target) -> io::Result<PathBuf> {
        for path in (1..).map(|number| target.path(number)) {
            // Unlike a rename, a link fails if the name is taken. Not every file system has links.
            match fs::hard_link(&self.0, &path) {
                Ok(()) => return Ok(path),
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists || path.exists() => {}
                Err(_) => return fs::rename(&self.0, &path).map(|()| path),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    fn target_in_new_folder(name: &str) -> (Target, PathBuf) {
        let folder = std::env::temp_dir().join(format!("vernier_rs-{name}-{}", std::process::id()));
        let target = Target {
            stem: folder.join("p").into(),
            extension: ".json".into(),
            replaces: true,
            creates_folders: true,
            is_private: true,
        };
        (target, folder)
    }

    #[test]
    fn a_draft_is_private_and_is_left_alone_however_long_its_writer_stalls() {
        let (target, folder) = target_in_new_folder("draft");
        let path = write(&target, |mut file| {
            assert_eq!(file.metadata()?.permissions().mode() & 0o777, 0o600);
            file.write_all(b"whole")?;
            file.set_modified(std::time::UNIX_EPOCH)?;
            fs::read_dir(&folder)?.try_for_each(|entry| entry.map(|it| remove_if_stale_draft(&it)))
        });
        assert_eq!(fs::read_to_string(path.unwrap()).unwrap(), "whole");
        fs::remove_dir_all(folder).unwrap();
    }

    #[test]
    fn a_file_has_its_name_only_once_it_is_whole() {
        let (target, folder) = target_in_new_folder("file");
        let attempt = |text: &str, error: Option<ErrorKind>| {
            let before = fs::read(target.path(1)).ok();
            write(&target, |mut file| {
                file.write_all(text.as_bytes())?;
                assert_eq!(fs::read(target.path(1)).ok(), before);
                error.map_or(Ok(()), |kind| Err(kind.into()))
            })
        };
        let path = attempt("whole", None).unwrap();
        assert!(attempt("half", Some(ErrorKind::StorageFull)).is_err());
        assert_eq!(fs::read_to_string(path).unwrap(), "whole");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        fs::remove_dir_all(folder).unwrap();
    }
}
