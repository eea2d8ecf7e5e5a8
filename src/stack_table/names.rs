//! Stable names for the methods that Rails compiles templates to.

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
