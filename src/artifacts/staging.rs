//! Writes an upload to a temporary file and computes its hashes.

use super::create_private_directory;
use crate::domain::catalog::{ContentDigest, Hashes};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use tempfile::NamedTempFile;

const PARALLEL_HASH_MIN_BYTES: usize = 128 * 1024;

/// An upload in progress. Dropping it deletes the temporary file.
pub struct UploadWriter {
    file: NamedTempFile,
    size: u64,
    hashers: (Md5, Sha1, Sha256),
}

/// A complete upload in a temporary file, not yet published as an artifact.
pub struct StagedUpload {
    pub(super) file: NamedTempFile,
    pub content: ContentDigest,
}

pub fn remove_stale_files(directory: &Path) -> io::Result<()> {
    create_private_directory(directory)?;
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        // Nodes that share `directory` hold a file lock on each upload in progress.
        if File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

impl UploadWriter {
    pub(super) fn new_in(directory: &Path) -> io::Result<Self> {
        create_private_directory(directory)?;
        let file = NamedTempFile::new_in(directory)?;
        file.as_file().lock()?;
        Ok(Self { file, size: 0, hashers: Default::default() })
    }

    pub fn write_chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (md5, sha1, sha256) = &mut self.hashers;
        self.size += bytes.len() as u64;
        // MD5 takes about as long as SHA-1, SHA-256 and the file write together.
        std::thread::scope(|scope| {
            if bytes.len() >= PARALLEL_HASH_MIN_BYTES {
                drop(scope.spawn(|| md5.update(bytes)))
            } else {
                md5.update(bytes)
            }
            sha1.update(bytes);
            sha256.update(bytes);
            self.file.write_all(bytes)
        })
    }

    pub fn finish_upload(self) -> io::Result<StagedUpload> {
        self.file.as_file().sync_all()?;
        let (md5, sha1, sha256) = self.hashers;
        let hashes = Hashes {
            md5: hex::encode(md5.finalize()),
            sha1: hex::encode(sha1.finalize()),
            sha256: hex::encode(sha256.finalize()),
        };
        Ok(StagedUpload { file: self.file, content: ContentDigest { size: self.size, hashes } })
    }
}
