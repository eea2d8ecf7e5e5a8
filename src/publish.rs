//! Puts one file of a series in place.
//!
//! In Ruby each step would let go of the GVL, and in a busy process wait a second or more to get it back.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// A file's name, in the two parts that a number goes between if the name is taken.
pub struct Name {
    pub stem: OsString,
    pub extension: OsString,
    /// Whether it takes the place of a file that has the name.
    pub replaces: bool,
}

impl Name {
    fn path(&self, number: u32) -> PathBuf {
        let mut path = self.stem.clone();
        if number > 1 {
            path.push(format!("-{number}"));
        }
        path.push(&self.extension);
        path.into()
    }
}

/// Creates the folders, and returns the file's path. A reader never sees a part of it.
pub fn publish(name: &Name, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<PathBuf> {
    let draft = name.path(1).with_file_name(format!(
        ".vernier_rs-{}-{}.tmp",
        std::process::id(),
        crate::os::now()
    ));
    draft.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::create_new(&draft)?;
    let published = write(&file).and_then(|()| give_name(&draft, name));
    let _ = fs::remove_file(&draft);
    published
}

fn give_name(draft: &Path, name: &Name) -> io::Result<PathBuf> {
    let rename = |path: PathBuf| fs::rename(draft, &path).map(|()| path);
    if name.replaces {
        return rename(name.path(1));
    }
    for path in (1..).map(|number| name.path(number)) {
        // Unlike a rename, a link fails if the name is taken. Not every file system has links.
        match fs::hard_link(draft, &path) {
            Ok(()) => return Ok(path),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists || path.exists() => {}
            Err(_) => return rename(path),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_file_has_its_name_only_once_it_is_whole() {
        let folder =
            std::env::temp_dir().join(format!("vernier_rs-publish-{}", std::process::id()));
        let name = Name {
            stem: folder.join("p").into(),
            extension: ".json".into(),
            replaces: true,
        };
        let attempt = |text: &str, outcome: io::Result<()>| {
            let before = fs::read(name.path(1)).ok();
            publish(&name, |mut file| {
                file.write_all(text.as_bytes())?;
                assert_eq!(fs::read(name.path(1)).ok(), before);
                outcome
            })
        };
        let path = attempt("whole", Ok(())).unwrap();
        assert!(attempt("half", Err(ErrorKind::StorageFull.into())).is_err());
        assert_eq!(fs::read_to_string(path).unwrap(), "whole");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        fs::remove_dir_all(folder).unwrap();
    }
}
