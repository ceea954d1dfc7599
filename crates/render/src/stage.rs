//! A folder in which a program finds the files that it may read, and nothing else. It never holds a link.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::Failure;
use crate::job::Workshop;
use crate::limits;
use crate::run::Run;

const STAGES: &str = "stages";

impl Workshop {
    /// Removes what renders have left in the folder. None may be running.
    pub fn clear_stages(&self) {
        let _ = std::fs::remove_dir_all(self.folder.join(STAGES));
    }
}

pub(crate) struct Stage {
    folder: TempDir,
    files: Cell<usize>,
    bytes: Cell<usize>,
}

impl Stage {
    /// Where the repository's own files are laid out.
    pub(crate) const REPOSITORY: &str = "repository";

    pub(crate) fn new(run: &Run) -> Result<Self, Failure> {
        let stages = run.job.workshop.folder.join(STAGES);
        std::fs::create_dir_all(&stages)?;
        let mut builder = tempfile::Builder::new();
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).rand_bytes(20);
        Ok(Self { folder: builder.tempdir_in(stages.canonicalize()?)?, files: Cell::new(0), bytes: Cell::new(0) })
    }

    pub(crate) fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file unless it is there already, and returns its full path.
    pub(crate) fn put(&self, path: &str, bytes: &[u8]) -> Result<PathBuf, Failure> {
        self.write(path, bytes, false)
    }

    /// Writes a file that nothing else may take the place of.
    pub(crate) fn insist(&self, path: &str, bytes: &[u8]) -> Result<PathBuf, Failure> {
        self.write(path, bytes, true)
    }

    fn write(&self, path: &str, bytes: &[u8], replace: bool) -> Result<PathBuf, Failure> {
        // Git itself lets a tree have any name, and so does an archive.
        if path.split('/').any(|name| matches!(name, "" | "..") || name.len() > 255 || name.contains('\0')) {
            return Err("this is no usable name for a file".into());
        }
        self.files.update(|files| files + 1);
        self.bytes.update(|total| total + bytes.len());
        if self.files.get() > limits::ENTRIES || self.bytes.get() > limits::TOTAL_BYTES {
            let (files, size) = (limits::ENTRIES, limits::mib(limits::TOTAL_BYTES));
            return Err(format!("the render reads more than {files} files or {size}").into());
        }
        let path = self.root().join(path);
        if replace || !path.exists() {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, bytes))?;
        }
        Ok(path)
    }

    /// A program's words, with paths as they are in the repository.
    pub(crate) fn translate(&self, text: &str) -> String {
        let root = self.root().display();
        let repository = format!("{root}/{}", Self::REPOSITORY);
        text.replace(&format!("{repository}/"), "").replace(&repository, ".").replace(&format!("{root}/"), "")
    }
}
