//! Writes a file so that a reader sees the old one or the whole new one, never a part.
//!
//! Every file of the gem's is written here, in one call without the GVL. In Ruby each step would
//! release the GVL, and in a busy process wait a second or more to get it back.

use crate::os::{self, signal, spare_descriptor};
use nix::unistd::{AccessFlags, access};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Where a file goes. Its name is in the two parts that a number goes between if the name is taken.
pub struct Target {
    pub stem: OsString,
    pub extension: OsString,
    /// Whether it takes the place, and the permissions, of a file that has the name.
    pub replaces: bool,
    pub creates_folders: bool,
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
    if target.creates_folders {
        fs::create_dir_all(folder)?;
    }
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
    let mode = old.map_or(0o666, |old| old.permissions().mode() & 0o777);
    let (temporary, file) = TemporaryFile::create(folder, mode)?;
    fill(&file)?;
    if target.replaces {
        return fs::rename(&temporary.0, &path).map(|()| path);
    }
    temporary.take_free_name(target)
}

/// A hidden file beside the target, which is removed when this is dropped.
struct TemporaryFile(PathBuf);

impl TemporaryFile {
    fn create(folder: &Path, mode: u32) -> io::Result<(Self, File)> {
        let path = folder.join(format!(
            ".vernier_rs-{}-{}.tmp",
            std::process::id(),
            os::now()
        ));
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&path)?;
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

    #[test]
    fn a_file_has_its_name_only_once_it_is_whole() {
        let folder = std::env::temp_dir().join(format!("vernier_rs-file-{}", std::process::id()));
        let target = Target {
            stem: folder.join("p").into(),
            extension: ".json".into(),
            replaces: true,
            creates_folders: true,
        };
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
