//! The fixed instructions for each kind of question.

macro_rules! instructions {
    ($($file:literal),+) => {
        concat!($(include_str!(concat!("../prompts/", $file, ".txt")),)+ include_str!("../prompts/common.txt"))
    };
}

pub(crate) const ANNOTATE: &str = instructions!("annotate");
pub(crate) const PREFILTER: &str = instructions!("prefilter");
pub(crate) const RULES: &str = instructions!("rules", "rule-format");
pub(crate) const REPAIR: &str = instructions!("repair", "rule-format");
pub(crate) const SCENARIOS: &str = instructions!("scenarios");
pub(crate) const LIST: &str = instructions!("list");
pub(crate) const LOOK_UP: &str = instructions!("look-up");

pub(crate) const TOOLS_PER_QUESTION: usize = 25;
