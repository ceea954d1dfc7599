//! The files of a packaged chart or an artifact, in memory. Nothing is unpacked to disk under a name from an archive.

use std::collections::BTreeMap;
use std::io::{self, Read};

use mooring_core::text;

use crate::limits;
use crate::tree::{Entry, EntryKind, Tree, parent};

enum Node {
    File(Vec<u8>),
    Link(Vec<u8>),
    Folder,
}

/// A tree of files in memory.
#[derive(Default)]
pub struct Archive {
    /// By folder and name.
    nodes: BTreeMap<(String, String), Node>,
    bytes: u64,
}

fn place(path: &str) -> (String, String) {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    (folder.to_owned(), name.to_owned())
}

fn too_large() -> String {
    format!("the archive is larger than {} when unpacked", limits::mib(limits::ARCHIVE_BYTES))
}

impl Archive {
    /// The files of a packaged chart, without the folder that they all lie in.
    pub fn of_chart(packaged: impl Read) -> Result<Self, String> {
        let mut archive = Self::default();
        archive.unpack(packaged, true).map(|()| archive)
    }

    /// Adds the files of a `.tar.gz`. With `strip`, the first folder of each path is left out.
    pub fn unpack(&mut self, packed: impl Read, strip: bool) -> Result<(), String> {
        let damaged = |error: io::Error| format!("the archive is damaged: {}", text::line(&error.to_string(), 200));
        // Headers take room too, and a long name is read whole before its entry is seen.
        let content = flate2::read::MultiGzDecoder::new(packed).take(2 * limits::ARCHIVE_BYTES as u64);
        for entry in tar::Archive::new(content).entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let (path, kind) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.header().entry_type());
            let path = self.check(&path, entry.size())?;
            let path = if strip { path.split_once('/').map_or("", |(_, rest)| rest) } else { &path };
            if kind.is_symlink() {
                self.insert(path, Node::Link(entry.link_name_bytes().unwrap_or_default().into_owned()))?;
            } else if kind.is_dir() {
                self.insert(path, Node::Folder)?;
            } else if kind.is_file() {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).map_err(damaged)?;
                self.insert(path, Node::File(bytes))?;
            } else if kind.is_hard_link() {
                return Err(format!("the archive has {} as a hard link; pack a copy", text::line(path, 200)));
            }
        }
        Ok(())
    }

    /// Adds one file.
    pub fn add(&mut self, path: &str, bytes: Vec<u8>) -> Result<(), String> {
        let path = self.check(path, bytes.len() as u64)?;
        self.insert(&path, Node::File(bytes))
    }

    /// Counts an entry against the limits, and returns its path in its plain form.
    fn check(&mut self, path: &str, size: u64) -> Result<String, String> {
        self.bytes = self.bytes.saturating_add(size).saturating_add(path.len() as u64);
        if self.bytes > limits::ARCHIVE_BYTES as u64 {
            return Err(too_large());
        }
        if path.starts_with('/') || path.split(['/', '\\']).any(|name| name == "..") {
            return Err(format!("the archive has {}, which leads out of its folder", text::line(path, 200)));
        }
        if path.matches('/').count() > limits::FOLDER_DEPTH || path.len() > limits::PATH_BYTES {
            return Err(format!("the archive has {}, whose path is too long", text::line(path, 200)));
        }
        Ok(crate::tree::tidy_path(path))
    }

    fn insert(&mut self, path: &str, node: Node) -> Result<(), String> {
        let folders = std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)));
        for folder in folders.take_while(|folder| !folder.is_empty()) {
            if !matches!(self.nodes.entry(place(folder)).or_insert(Node::Folder), Node::Folder) {
                return Err(format!("the archive has {} beneath a file or link", text::line(path, 200)));
            }
        }
        if !path.is_empty() {
            self.nodes.insert(place(path), node);
        }
        if self.nodes.len() > limits::ARCHIVE_ENTRIES {
            return Err(format!("the archive has more than {} files and folders", limits::ARCHIVE_ENTRIES));
        }
        Ok(())
    }
}

impl Node {
    fn kind(&self) -> EntryKind {
        match self {
            Self::File(_) => EntryKind::File,
            Self::Link(_) => EntryKind::Link,
            Self::Folder => EntryKind::Folder,
        }
    }
}

impl Tree for Archive {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        Ok(if path.is_empty() { Some(EntryKind::Folder) } else { self.nodes.get(&place(path)).map(Node::kind) })
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let within = self.nodes.range((folder.to_owned(), String::new())..).take_while(|((at, _), _)| at == folder);
        Ok(within.map(|((_, name), node)| Entry { name: name.clone(), kind: node.kind() }).collect())
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        match self.nodes.get(&place(path)) {
            Some(Node::File(bytes) | Node::Link(bytes)) => Ok((bytes.len() <= limit).then(|| bytes.clone())),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

/// A tree with one more folder at its root.
pub(crate) struct Overlay<'a> {
    pub(crate) base: &'a dyn Tree,
    pub(crate) folder: &'a str,
    /// The files in that folder, with their paths from the root.
    pub(crate) files: Archive,
}

impl Overlay<'_> {
    fn of(&self, path: &str) -> &dyn Tree {
        if path.split('/').next() == Some(self.folder) { &self.files } else { self.base }
    }
}

impl Tree for Overlay<'_> {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        self.of(path).kind(path)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.of(folder).list(folder)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        self.of(path).read(path, limit)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Each entry has its name, its kind and the size that its header claims. A file holds `x`.
    fn packed(entries: &[(&str, tar::EntryType, u64)]) -> Vec<u8> {
        let mut tar = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        for (name, kind, size) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(*size);
            header.set_cksum();
            tar.write_all(header.as_bytes()).unwrap();
            tar.write_all(&[b'x'; 512][..if *size > 0 { 512 } else { 0 }]).unwrap();
        }
        tar.finish().unwrap()
    }

    #[test]
    fn a_chart_is_read_without_its_top_folder() {
        let file = tar::EntryType::Regular;
        let chart = Archive::of_chart(&packed(&[("web/Chart.yaml", file, 1), ("web/templates/./a.yaml", file, 2)])[..])
            .unwrap();
        assert_eq!(
            Vec::from_iter(chart.list("").unwrap().into_iter().map(|entry| entry.name)),
            ["Chart.yaml", "templates"]
        );
        assert_eq!(chart.read("templates/a.yaml", 9).unwrap().unwrap(), b"xx");
    }

    #[test]
    fn an_archive_that_leaves_its_folder_or_claims_too_much_is_refused_at_its_header() {
        let (file, link) = (tar::EntryType::Regular, tar::EntryType::Symlink);
        for (entries, cause) in [
            (&[("web/../../etc/passwd", file, 1)][..], "leads out of its folder"),
            (&[("/etc/passwd", file, 1)], "leads out of its folder"),
            (&[("web/a", link, 0), ("web/a/b", file, 1)], "beneath a file or link"),
            (&[("web/big", file, 1 << 40)], "larger than 128 MiB"),
        ] {
            let error = Archive::of_chart(&packed(entries)[..]).err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
        assert!(Archive::of_chart(&b"<html>Please sign in</html>"[..]).err().unwrap().contains("damaged"));
    }
}
