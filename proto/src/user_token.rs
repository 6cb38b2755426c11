//! The token that a user's programs share when they are given none, and the file that holds it.
//!
//! Anything may have happened to the folder, so a server judges the file that it has opened, and follows no link.

use std::{
    fs::{DirBuilder, File},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    process::geteuid,
};

use crate::{
    folders::user_folder,
    security::{SecurityError, TOKEN_LENGTHS, bearer},
};

pub fn path() -> Option<PathBuf> {
    Some(user_folder("XDG_CONFIG_HOME", ".config")?.join("token"))
}

/// What a server demands. Of several that start at once, one makes the file, and all read that one.
pub fn read_or_make(path: &Path) -> Result<String, SecurityError> {
    let failed = |cause| SecurityError::KeepToken(path.into(), cause);
    let unfit = |flaw| SecurityError::UnfitToken(path.into(), flaw);
    let file = match open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => make(path).and_then(|()| open(path)),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => return Err(unfit("is a link")),
        file => file,
    };
    let file = file.map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    if metadata.uid() != geteuid().as_raw() {
        return Err(unfit("belongs to another user"));
    }
    if metadata.mode() & 0o077 != 0 {
        return Err(unfit("is open to other users"));
    }
    content(file).ok().filter(|token| bearer(token).is_ok()).ok_or_else(|| unfit("holds no token"))
}

/// What a client offers. It goes only to the user's own servers, which have judged the file.
pub(crate) fn read() -> Option<String> {
    open(&path()?).and_then(content).ok()
}

pub(crate) fn random() -> io::Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(io::Error::other)?;
    Ok(blake3::Hash::from(secret).to_string())
}

fn open(path: &Path) -> io::Result<File> {
    // A named pipe would block for ever.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

fn content(file: File) -> io::Result<String> {
    Ok(io::read_to_string(file.take(2 * *TOKEN_LENGTHS.end() as u64))?.trim().to_owned())
}

fn make(path: &Path) -> io::Result<()> {
    let folder = path.with_file_name("");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    // Only its owner can read a temporary file.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(random()?.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs::{self, Permissions},
        os::unix::fs::{PermissionsExt, symlink},
        sync::Barrier,
        thread,
    };

    use super::*;

    #[test]
    fn servers_that_start_at_once_share_one_token_in_one_private_file() {
        let (home, start) = (tempfile::tempdir().unwrap(), Barrier::new(8));
        let path = home.path().join(".config/feedmill/token");
        let server = || (start.wait(), read_or_make(&path).unwrap()).1;
        let tokens = thread::scope(|scope| [(); 8].map(|()| scope.spawn(server)).map(|s| s.join().unwrap()));
        assert_eq!(tokens, [(); 8].map(|()| fs::read_to_string(&path).unwrap()));
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
        assert_ne!(read_or_make(&home.path().join("another")).unwrap(), tokens[0]);
    }

    #[test]
    fn a_token_that_others_could_know_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let [path, link] = ["token", "link"].map(|name| folder.path().join(name));
        let refusal = |path| read_or_make(path).unwrap_err().to_string();
        let token = read_or_make(&path).unwrap();
        symlink(&path, &link).unwrap();
        assert!(refusal(&link).contains("is a link"));
        for mode in [0o640, 0o604, 0o620] {
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            assert!(refusal(&path).contains("is open to other users") && !refusal(&path).contains(&token));
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), token);
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        fs::write(&path, "").unwrap();
        assert!(refusal(&path).contains("holds no token"));
    }
}
