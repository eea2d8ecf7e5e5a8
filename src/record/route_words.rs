//! The words that routes are commonly made of. None is a usual name for a person.

/// In the singular, with a space on each side of every word.
const WORDS: &str = " \
    about accept access account acknowledgement action activate active activity add address admin \
    advanced alert all analytics annual answer api app application apply approve archive archived \
    article asset assign attachment audit auth authenticate authorization authorize autocomplete \
    available avatar backup balance basket batch best billing blog board book booking breakdown \
    browse bulk by cache calculate calendar call callback campaign cancel card cart catalog \
    category change channel chart chat check checkout clear client clone close closed code \
    collection comment company compare complete completed config configuration confirm \
    confirmation connect connection contact content conversation convert copy count country \
    coupon create current customer daily dashboard data deactivate debug decline default delete \
    deliver delivery deploy destroy detail device digest disable disconnect discount document \
    download draft duplicate edit email empty enable entry error estimate event expired explore \
    export failed faq fast favorite featured feed feedback fetch file filter find finish follow \
    follower following for forgot form full gallery general generate get graph graphql group \
    health healthcheck healthz help history home hourly image import in inactive inbox index info \
    install integration internal inventory invitation invite invoice issue item job join key \
    label language last latest leave like limit line link list live liveness livez load location \
    lock log login logout lookup manage manifest map me media member membership menu merge \
    message meta metadata metric migrate mine monthly more move my nearby new newest next note \
    notification notify oauth of offer open openid option order organization out overview page \
    paid password pause pay payment pending people permission photo ping plan policy poll popular \
    post preference preview previous price pricing print privacy private process product profile \
    progress project public publish published purchase query question queue quick quote random \
    ranking rating raw read readiness ready readyz receipt recent recommendation recommended \
    refresh refund register registration reject related reload remove rename render reorder reply \
    report request resend reset restore result resume retry return revenue review revoke role \
    rule run sale save schedule search security seller send service session set setting setup \
    share shared ship shipment shipping shop show sign signin signout signup similar sitemap slow \
    sort start stat state statement statistic status stock stop store stream submit subscribe \
    subscription suggest suggestion summary support sync system tag task team template term test \
    thumbnail ticket timeline to today toggle token top topic total track tracking transaction \
    transfer trend trending type unlock unread unsubscribe up upcoming update upgrade upload \
    usage user validate verification verify version video view webhook weekly welcome with yearly ";

/// Parts of a path that don't read like words, and are no values either.
const TERMS: &str = " .well-known 2fa i18n ipv4 ipv6 k8s mfa oauth2 s3 saml2 sms ssl utf8 x509 ";

/// Whether the part is made of such words alone, as `monthly`, `top-sellers` and `getUser` are.
pub fn is_ordinary(part: &str) -> bool {
    let mut words = part.split(['-', '_']);
    has(TERMS, part) || words.all(|word| !word.is_empty() && humps(word).all(is_listed))
}

/// `getUser` has `get` and `User`. A word that begins with a capital stays whole.
fn humps(word: &str) -> impl Iterator<Item = String> {
    let is_camel = word.starts_with(|it: char| it.is_ascii_lowercase());
    let mut humps = vec![String::new()];
    for letter in word.chars() {
        match humps.last_mut() {
            Some(hump) if !(is_camel && letter.is_ascii_uppercase()) => hump.push(letter),
            _ => humps.push(letter.to_ascii_lowercase().into()),
        }
    }
    humps.into_iter()
}

fn is_listed(word: String) -> bool {
    let endings = [("", ""), ("s", ""), ("es", ""), ("ies", "y")];
    endings.into_iter().any(|(plural, singular)| {
        let stem = word.strip_suffix(plural);
        stem.is_some_and(|stem| has(WORDS, &format!("{stem}{singular}")))
    })
}

fn has(words: &str, word: &str) -> bool {
    !word.contains(' ') && words.contains(&format!(" {word} "))
}
