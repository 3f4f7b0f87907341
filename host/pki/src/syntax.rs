//! What Kubernetes allows in the names of objects. Text that passes any of these is safe in a URL.

/// Whether a namespace or a Service can have this name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

/// Whether most other objects can. Unlike DNS, Kubernetes limits only the whole.
pub fn is_dns_subdomain(text: &str) -> bool {
    let is_label = |label: &str| {
        let is_inner = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        !label.is_empty() && label.bytes().all(is_inner) && label.trim_matches('-') == label
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// Wider still, since RBAC objects have names like `system:node`.
pub fn is_object_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && is_made_of(text, b"-._:@+=~", 253)
}

/// Whether these can stand in a label selector.
pub fn is_label(key: &str, value: &str) -> bool {
    let is_word = |text: &str, most| {
        text.starts_with(|first: char| first.is_ascii_alphanumeric()) && is_made_of(text, b"-._", most)
    };
    key.splitn(2, '/').all(|part| is_word(part, 253)) && (value.is_empty() || is_word(value, 63))
}

fn is_made_of(text: &str, punctuation: &[u8], most: usize) -> bool {
    text.len() <= most && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}
