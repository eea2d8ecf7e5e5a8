//! Takes the variable parts out of a path that has no pattern, and out of a cache key.
//!
//! Nothing says which parts those are. A part stays only if it reads like a name from the program's
//! source. Where a value usually stands, only the common words of routes stay.

use super::route_words::is_ordinary;
use std::borrow::Cow;

/// The bytes of a path or a key that are looked at.
const LONGEST: usize = 256;

/// Besides plurals, the words that a value usually follows.
const BEFORE_A_VALUE: &str = "\
    accept access account activate activation address author business by code confirm \
    confirmation customer download email id invitation invite key link login magic mail member \
    name otp password people person profile query r reset s search secret session share slug t \
    tag tenant token u unlock unsubscribe user username verification verify";

/// Words that end like the plural of a thing, though no thing's id follows them.
const NO_COLLECTIONS: &str = "analytics aws cms diagnostics dns ios metrics ops preferences \
    settings sms statistics stats";

const FORMATS: &str = "atom css csv gif html ico jpg js json pdf php png rss svg txt xml zip";

/// `/users/ann/orders/12.json` becomes `/users/:id/orders/:id.json`.
pub fn path(path: &[u8]) -> String {
    let (mut text, mut expects_value) = (String::new(), false);
    for piece in start_of(path).split_inclusive('/') {
        let part = piece.trim_end_matches('/');
        let stem = match part.rsplit_once('.') {
            Some((stem, format)) if is_among(format, FORMATS) => stem,
            _ => part,
        };
        if !stem.is_empty() {
            let stays = (is_name(stem) && !expects_value) || is_version(stem) || is_ordinary(stem);
            text.push_str(if stays { stem } else { ":id" });
            expects_value = stays && introduces_value(stem);
        }
        text.push_str(&piece[stem.len()..]);
    }
    text
}

/// A key follows no convention, so only its first part may stay: `cart:ann/12` becomes `cart:?/?`.
pub fn key(key: &[u8]) -> String {
    let mut text = String::new();
    for piece in start_of(key).split_inclusive(['/', ':']) {
        let part = piece.trim_end_matches(['/', ':']);
        let stays = part.is_empty() || (text.is_empty() && is_name(part));
        text.push_str(if stays { part } else { "?" });
        text.push_str(&piece[part.len()..]);
    }
    text
}

fn start_of(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)])
}

/// A version, or up to three words in lower case.
fn is_name(part: &str) -> bool {
    let words = || part.split(['-', '_']);
    is_version(part) || (words().count() <= 3 && words().all(is_word) && part.len() <= 24)
}

fn is_version(part: &str) -> bool {
    matches!(
        part.as_bytes(),
        [b'v', b'0'..=b'9'] | [b'v', b'1'..=b'9', b'0'..=b'9']
    )
}

/// Random letters soon have more consonants in a row than a word does.
fn is_word(word: &str) -> bool {
    let mut consonants = word.split(['a', 'e', 'i', 'o', 'u', 'y', 'h']);
    (1..=15).contains(&word.len())
        && word.bytes().all(|it| it.is_ascii_lowercase())
        && consonants.all(|run| run.len() < 5)
}

fn introduces_value(name: &str) -> bool {
    let is_plural = name.ends_with('s')
        && !["ss", "us", "is"].iter().any(|end| name.ends_with(end))
        && !is_among(name, NO_COLLECTIONS);
    let has_capital = name.contains(|it: char| it.is_ascii_uppercase());
    let mut words = name.split(['-', '_']);
    is_plural || has_capital || words.any(|word| is_among(word, BEFORE_A_VALUE))
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|it| it == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_routes_stay() {
        for route in [
            "",
            "/",
            "/orders/new",
            "/api/v2/line_items.json",
            "/users/sign_in",
            "/admin/orders/",
            "/healthcheck",
            "/cart/check-out",
            "/reports/monthly",
            "/products/top-sellers",
            "/orders/deliveries/summary.csv",
            "/status/database",
            "/settings/printer",
            "/api/v10/getUser",
            "/oauth2/authorize",
            "/.well-known/openid-configuration",
        ] {
            assert_eq!(path(route.as_bytes()), route);
        }
    }

    #[test]
    fn a_part_that_is_no_plain_name_goes() {
        for part in [
            "7",
            "a1",
            "Ann",
            "ann.lee",
            "ann@example.com",
            "ann%40example",
            "é",
            "a=b",
            "-",
            "about accept",
            "xkqzvbw",
            "one-two-three-four",
            "abababababababab",
            "eyJfcmFpbHMiOnt9fQ--9f8e",
        ] {
            assert_eq!(
                path(format!("/api/{part}/edit").as_bytes()),
                "/api/:id/edit"
            );
        }
        assert_eq!(path(b"/\xff/42.csv"), "/:id/:id.csv");
    }

    #[test]
    fn a_word_goes_where_a_value_is_expected() {
        assert_eq!(path(b"/users/ann/orders/12"), "/users/:id/orders/:id");
        assert_eq!(path(b"/password_reset//banana"), "/password_reset//:id");
        assert_eq!(path(b"/getUser/ann/Orders"), "/getUser/:id/:id");
        assert_eq!(path(b"/posts/new-baby"), "/posts/:id");
        assert_eq!(path(b"/users/by-email/ann"), "/users/by-email/:id");
    }

    #[test]
    fn a_key_keeps_its_first_part_at_most() {
        let keys = [
            "totals",
            "greeting::ann/12",
            "ann@example.com/cart",
            "/ann/",
        ];
        assert_eq!(
            keys.map(|it| key(it.as_bytes())),
            ["totals", "greeting::?/?", "?/?", "/?/"]
        );
    }
}
