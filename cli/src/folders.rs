//! The user's own folders, as the XDG base directory specification has them.

use std::{env, path::PathBuf};

/// Ours within the folder that `variable` names, or else within the `usual` one under the home folder.
pub(crate) fn user_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let given = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(given.or_else(|| Some(env::home_dir()?.join(usual)))?.join("feedmill"))
}
