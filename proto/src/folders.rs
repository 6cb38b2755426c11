//! The user's own folders, as the XDG base directory specification has them.

use std::{env, path::PathBuf};

/// Ours within the folder that `variable` names, or else within the `usual` one under the home folder.
pub fn user_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let candidates = [env::var_os(variable).map(PathBuf::from), env::home_dir().map(|home| home.join(usual))];
    Some(candidates.into_iter().flatten().find(|path| path.is_absolute())?.join("feedmill"))
}
