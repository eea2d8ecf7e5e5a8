//! Names for methods that are the same in every process.

use std::borrow::Cow;

/// `#<Class:0x00007f01>#call` becomes `#<Class>#call`.
pub fn without_addresses(name: &str) -> Cow<'_, str> {
    if !name.contains(":0x") {
        return name.into();
    }
    let mut parts = name.split(":0x");
    let mut plain = String::from_iter(parts.next());
    for part in parts {
        match part.trim_start_matches(|c: char| c.is_ascii_hexdigit()) {
            rest if rest.starts_with('>') && rest.len() < part.len() => plain.push_str(rest),
            _ => plain.extend([":0x", part]),
        }
    }
    plain.into()
}

/// Rails compiles a template to a method such as `_app_views_a_html_erb___183_890`, of a class with
/// no name. The numbers and the class's address differ in each process, and would keep their
/// samples apart. Returns the name without them, if this is such a method.
pub fn template_name<'a>(owner: &str, method: &'a str) -> Option<&'a str> {
    let (name, numbers) = method.rsplit_once("__")?;
    let (hash, id) = numbers.split_once('_')?;
    let has_numbers = [hash, id].iter().all(|part| part.parse::<u64>().is_ok());
    let is_template = owner.starts_with("#<") && name.starts_with('_') && has_numbers;
    is_template.then(|| name.trim_end_matches('_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_numbered_method_of_an_anonymous_class_is_a_template() {
        let method = "_app_views_a_html_erb___183_890";
        assert_eq!(
            template_name("#<Class:0x1>", method),
            Some("_app_views_a_html_erb")
        );
        assert_eq!(template_name("Page", method), None);
        assert_eq!(template_name("#<Class:0x1>", "_cached__by_id"), None);
    }
}
