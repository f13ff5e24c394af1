//! What is put to a model: fixed instructions, the operator's text, and untrusted data kept apart from both.

use serde_json::Value;

use crate::Constitution;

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

pub(crate) struct Question {
    /// Names it in progress lines and errors.
    pub subject: String,
    pub instructions: &'static str,
    pub text: String,
    /// Follows `text`, but is no reason to ask again when it changes.
    pub hint: String,
    /// A remembered answer will not do.
    pub fresh: bool,
}

impl Question {
    pub(crate) fn new(subject: String, instructions: &'static str) -> Self {
        Self { subject, instructions, text: String::new(), hint: String::new(), fresh: false }
    }

    pub(crate) fn constitution(mut self, constitution: &Constitution) -> Self {
        let text = constitution.text().replace("\r\n", "\n");
        self.text += &format!("<constitution>\n{}\n</constitution>\n\n", text.trim());
        self
    }

    pub(crate) fn data(mut self, name: &str, value: &Value) -> Self {
        self.text += &block(name, value);
        self
    }

    pub(crate) fn hint(self, name: &str, value: &Value) -> Self {
        Self { hint: block(name, value), ..self }
    }

    pub(crate) fn fresh(self, fresh: bool) -> Self {
        Self { fresh, ..self }
    }
}

/// One line of JSON with no `<` in it, so nothing in the data can close its tag or open another.
pub(crate) fn block(name: &str, value: &Value) -> String {
    format!("<data name=\"{name}\">\n{}\n</data>\n\n", value.to_string().replace('<', "\\u003c"))
}
