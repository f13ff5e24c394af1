//! Values that people write where a secret is asked for and none is needed.

const STOCK_VALUES: &str = "change-me change_me changeme default disabled dummy dummy-key empty enabled \
    example lm-studio localhost no-key-required none not-needed ollama optional password placeholder \
    postgres required sk-no-key-required test undefined";

/// Whether the value is one that manuals and templates use, such as `postgres` or `your-key-here`.
///
/// Everybody knows these and ordinary text is full of them, so masking one only does harm.
pub fn is_stock_value(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let is_prompt = value.split(['-', '_']).next() == Some("your")
        && value.bytes().all(|byte| byte.is_ascii_lowercase() || matches!(byte, b'-' | b'_'));
    is_prompt || STOCK_VALUES.split(' ').any(|stock| stock == value)
}
