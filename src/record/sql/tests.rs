use super::Dialect::*;
use super::*;
use fastrand::Rng;

const DIALECTS: [Dialect; 6] = [MySql, Oracle, Postgres, Sqlite, SqlServer, Unknown];

/// No keyword or name in these statements has this letter, so any in the output is a leak.
const SECRET: char = 'Z';

#[test]
fn active_records_statements_keep_their_names_in_every_dialect() {
    let statements = [
        r#"SELECT "t1".* FROM "t1" INNER JOIN "b" ON "b"."id" = "t1"."b_id" LIMIT ?"#,
        r#"SELECT COUNT(*) FROM (SELECT "a"."b" FROM "a") c"#,
        r#"INSERT INTO "pots" ("shelf", "size") VALUES (?)"#,
        r#"UPDATE "pots" SET "shelf" = ?, "size" = ? WHERE "pots"."id" = ?"#,
        r#"DELETE FROM "pots""#,
    ];
    for (sql, dialect) in statements.iter().flat_map(|it| DIALECTS.map(|d| (it, d))) {
        let sql = sql.replace('"', if dialect == MySql { "`" } else { "\"" });
        assert_eq!(without_values(&sql, dialect), sql, "{dialect:?}");
    }
}

#[test]
fn values_and_comments_go_and_the_rest_stays() {
    for (dialect, sql, expected) in [
        (
            Postgres,
            "(b, c) = ($1, $2) AND d = $3 -- 'x'",
            "(b, c) = (?, ...) AND d = $3",
        ),
        (
            Postgres,
            "1_234, 0b1011, 0xfe+1.5e-3, .5, 1.e5, TRUE",
            "?, ?, ?+?, ?, ?, ?",
        ),
        (Postgres, "E'a'\n 'b\\'c' || 'd'", "?\n ?"),
        (
            Postgres,
            "/* a /* b */ don't */ a #> '{b}' AND c[1]",
            "a #> ? AND c[?]",
        ),
        (
            Postgres,
            "a$b$ = $b$x$$'$b$ AND c = 'x\\' AND d",
            "a$b$ = ? AND c = ? AND d",
        ),
        (
            SqlServer,
            "[it]]'s] = N'x' AND b = $12.50",
            "[it]]'s] = N? AND b = $?",
        ),
        (Oracle, "q'[it's]', nq'éit'sé' FROM a", "?, ? FROM a"),
        (
            MySql,
            "a = 'it\\'s' OR b = \"x\" # a\nOR c--1",
            "a = ? OR b = ?\nOR c--?",
        ),
        (
            Sqlite,
            "[it's] = \"x\" OR a/**/IN (\"y\", 'z')",
            "[it's] = ? OR a IN (?, ...)",
        ),
        (
            Sqlite,
            "SELECT a IS DISTINCT FROM \"x\"",
            "SELECT a IS DISTINCT FROM ?",
        ),
        (
            Unknown,
            "SELECT TRIM(a FROM \"x\")",
            "SELECT TRIM(a FROM ?)",
        ),
    ] {
        assert_eq!(without_values(sql, dialect), expected, "{sql}");
    }
}

#[test]
fn a_list_of_any_length_is_shortened_and_the_rest_shows() {
    let rows = "(?, ..., now()), ...";
    for (open, item, close, expected) in [
        ("IN (", "#", ")", "(?, ...)"),
        ("IN (", "$#", ")", "(?, ...)"),
        ("IN (NULL, ", "-#", ")", "(?, ...)"),
        ("IN (", "'it''s #'::uuid", ")", "(?, ...)"),
        ("IN (", "(#, 'a')", ")", "((?, ...), ...)"),
        ("ANY(ARRAY[", "#", "])", "[?, ...])"),
        ("FIELD(id, ", "#", ")", "(id, ?, ...)"),
        ("VALUES ", "(#, NULL, now())", "", rows),
    ] {
        for length in [2, 3, 3000] {
            let items = (0..length).map(|it| item.replace('#', &it.to_string()));
            let list = Vec::from_iter(items).join(", ");
            let text = without_values(&format!("a {open}{list}{close} ORDER BY b"), Postgres);
            let end = format!("{expected} ORDER BY b");
            assert!(text.ends_with(&end) && text.len() < 50, "{text}");
        }
    }
}

#[test]
fn a_huge_statement_is_cut_and_its_overlapping_readings_are_not_all_followed() {
    for part in ["é, ", "[", "(", "$a$ $b", "/*", "\"a\" ", "# ", "--x"] {
        for dialect in DIALECTS {
            let sql = format!("SELECT {} 'Z'", part.repeat(100_000));
            let text = without_values(&sql, dialect);
            assert!(text.starts_with("SELECT") && text.len() <= LONGEST_STATEMENT);
            assert!(!text.contains(SECRET), "{part}");
        }
    }
}

#[test]
fn statements_share_a_fingerprint_only_within_a_group() {
    let groups: [&[&str]; 9] = [
        &[
            r#"SELECT * FROM "pots" WHERE "id" IN (?, ...) LIMIT $3"#,
            "select *\n from pots where ID in($1,$2 , $3) limit 5 /* request='a1' */",
            "/* a */ SELECT * FROM `pots` WHERE `id` IN (-1, NULL) LIMIT ? -- it's",
            "SELECT * FROM pots WHERE id IN ('a') LIMIT ?",
            "SELECT * FROM pots WHERE id = -7 LIMIT ?",
        ],
        &[r#"SELECT * FROM "pots" WHERE "shelf" = ? LIMIT ?"#],
        &["SELECT * FROM pots1 WHERE id = ? LIMIT ?"],
        &["SELECT * FROM pots2 WHERE id = ? LIMIT ?"],
        &["a WHERE id NOT IN (?, ...)", "a WHERE id != 1"],
        &[
            "a WHERE id IN (?, ...)",
            "a WHERE id IN (?, ?, ?,",
            "a WHERE id IN ($1, $",
        ],
        &["a WHERE id IS NULL"],
        &["a WHERE id IS TRUE"],
        &[
            "INSERT INTO a (b, c) VALUES (?, ...)",
            "INSERT INTO a (b, c) VALUES (?, ...), ...",
            "INSERT INTO a (b, c) VALUES (1, NULL), (2, 'x'), (3, 'y')",
            "INSERT INTO a (b, c) VALUES (?, ...), (?, ...), (?",
        ],
    ];
    let mut spellings = Spellings::default();
    for group in groups {
        for sql in group {
            assert_eq!(&*spellings.first(sql), group[0], "{}", fingerprint(sql));
        }
    }
}

#[test]
fn a_value_whose_quote_was_not_escaped_takes_the_rest_with_it() {
    for (sql, dialect) in ["a = 'O'Brien' AND b = 'O'Neil'", "a = 'James' house'"]
        .iter()
        .flat_map(|it| DIALECTS.map(|dialect| (it, dialect)))
    {
        assert_eq!(without_values(sql, dialect), "a = ?");
    }
}

#[test]
fn no_value_or_comment_survives_under_any_setting_or_an_unknown_adapter() {
    let mut random = Rng::with_seed(1);
    for _ in 0..30_000 {
        let dialect = DIALECTS[random.usize(..5)];
        let has_escapes = matches!(dialect, MySql | Postgres) && random.bool();
        let sql = statement(&mut random, dialect, has_escapes);
        for told in [dialect, Unknown] {
            let text = without_values(&sql, told);
            assert!(text.starts_with("SELECT a"), "{text}");
            assert!(!text.contains(SECRET), "{told:?}: {sql}\n{text}");
        }
    }
}

#[test]
fn none_survives_in_a_statement_that_was_cut_anywhere() {
    let mut random = Rng::with_seed(2);
    for _ in 0..2_000 {
        let dialect = DIALECTS[random.usize(..5)];
        let has_escapes = matches!(dialect, MySql | Postgres) && random.bool();
        let sql = statement(&mut random, dialect, has_escapes);
        let start = String::from_iter(sql.chars().take(random.usize(..sql.len())));
        for told in [dialect, Unknown] {
            let text = scrub(&start, told, true);
            assert!(!text.contains(SECRET), "{told:?}: {start}");
        }
    }
}

#[test]
fn any_text_is_read_without_a_panic_and_loses_its_numbers() {
    let mut random = Rng::with_seed(3);
    for _ in 0..30_000 {
        let sql = format!("7 {}", noise(&mut random, "a"));
        for dialect in DIALECTS {
            assert!(without_values(&sql, dialect).starts_with('?'), "{sql}");
        }
        assert!(fingerprint(&sql).starts_with('?'), "{sql}");
    }
}

/// Whatever could be taken for the start or the end of a token, with `filler` between.
fn noise(random: &mut Rng, filler: &str) -> String {
    let parts = Vec::from_iter(
        "'|''|\"|`|\\|$|$$|$t$|[|]|/*|*/|--|#|//|q'|E'|!|1|.|(|)|,|é|€| |\n|\r".split('|'),
    );
    let part = |_| match random.usize(..parts.len() * 3 / 2) {
        index if index < parts.len() => parts[index],
        _ => filler,
    };
    (0..10).map(part).collect()
}

/// A statement that the database would accept, in the backslash mode given.
fn statement(random: &mut Rng, dialect: Dialect, has_escapes: bool) -> String {
    let mut sql = String::from("SELECT a");
    for _ in 0..random.usize(1..5) {
        sql += [" = ", ", ", " OR b = "][random.usize(..3)];
        sql += &term(random, dialect, has_escapes);
    }
    sql
}

fn term(random: &mut Rng, dialect: Dialect, has_escapes: bool) -> String {
    let (secret, name) = (noise(random, &SECRET.to_string()), noise(random, "n"));
    let enclose = |open: &str, text: &str, close: &str| {
        format!("{open}{}{close}", text.replace(close, &close.repeat(2)))
    };
    let string = |quote: &str, has_escapes: bool| match has_escapes {
        true => {
            let text = secret
                .replace('\\', "\\\\")
                .replace(quote, &format!("\\{quote}"));
            format!("{quote}{text}{quote}")
        }
        false => enclose(quote, &secret, quote),
    };
    let remark = secret.replace('*', "");
    match (random.usize(..9), dialect) {
        (0, Postgres | SqlServer) => format!("b /* {remark} /* {remark} */ {remark} */"),
        (0 | 1, _) => format!("b /* {remark} */"),
        (2, MySql) => format!("b #{}\n", secret.replace('\n', "")),
        (2, _) => format!("b -- {}\n", secret.replace(['\n', '\r'], "")),
        (3, Postgres) => format!("$x${secret} $x$"),
        (3, Oracle) => format!("q'<{secret}>'"),
        (3, MySql) => format!("b /*! + {} */", string("'", has_escapes)),
        (4, Postgres) => format!("E{}", string("'", true)),
        (4, MySql | Sqlite) => string("\"", has_escapes),
        (5, SqlServer) => enclose("[", &name, "]"),
        (5, Sqlite) => format!("[{}]", name.replace(']', "")),
        (5, Postgres) => format!("ARRAY[{}]", string("'", has_escapes)),
        (5, MySql) => enclose("`", &name, "`"),
        (6, _) => format!("t.{}", enclose("\"", &name, "\"")),
        _ => string("'", has_escapes),
    }
}
