//! What every step of a compile works with.

use std::path::Path;

use ic_model::Model;

use crate::{Bench, Constitution, Folder, LookUps};

pub struct Compiler<'a> {
    pub model: &'a Model,
    /// A cheap model that says whether the constitution concerns a server. If not, the server is skipped.
    pub prefilter: Option<&'a Model>,
    pub constitution: &'a Constitution,
    pub folder: &'a Folder,
    /// Where annotations are taken from if `folder` has none.
    pub fallback: &'a Path,
    pub bench: &'a Bench,
    pub look_ups: Option<&'a dyn LookUps>,
    /// Ask the model again, whatever is stored or cached.
    pub fresh: bool,
}
