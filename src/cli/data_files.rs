//! Creates and renames the data files. They are owner-only, because the database contains all
//! security tokens.

use crate::artifacts::create_private_directory;
use anyhow::{Context, Result};
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use tempfile::TempDir;

const GROUP_AND_OTHER_BITS: u32 = 0o077;

pub fn ensure_private_directory(directory: &Path) -> Result<()> {
    create_private_directory(directory)
        .with_context(|| format!("cannot create the directory {}", directory.display()))
}

pub fn create_private_temp_directory(prefix: &str, parent: &Path) -> io::Result<TempDir> {
    let permissions = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(prefix).permissions(permissions).tempdir_in(parent)
}

/// Opens `path` for writing, and creates it with mode 0600 if it is missing.
pub fn open_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

/// Clears the group and other bits of `path`, if it exists. It opens no descriptor, because closing
/// one would release the POSIX locks that SQLite holds on the file.
pub fn restrict_permissions_to_owner(path: &Path) {
    let result = fs::metadata(path).and_then(|metadata| match metadata.permissions().mode() {
        mode if mode & GROUP_AND_OTHER_BITS == 0 => Ok(()),
        mode => fs::set_permissions(path, Permissions::from_mode(mode & !GROUP_AND_OTHER_BITS)),
    });
    // Some volumes do not allow chmod, and Harrier must still work on them.
    if let Err(error) = result
        && error.kind() != ErrorKind::NotFound
    {
        let message = format!("cannot restrict {} to its owner: {error}", path.display());
        // Only `harrier serve` initializes logging; other commands print to standard error.
        if tracing::enabled!(tracing::Level::ERROR) {
            tracing::warn!("{message}")
        } else {
            eprintln!("warning: {message}")
        }
    }
}

/// Renames `source` to `destination`, and syncs the parent directory to make the rename durable.
pub fn rename_path_durably(source: &Path, destination: &Path) -> Result<()> {
    fs::rename(source, destination)
        .with_context(|| format!("cannot create {}", destination.display()))?;
    Ok(File::open(get_parent_directory(destination))?.sync_all()?)
}

pub fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}
