//! Finds the application's line where one request of a route came to spend more.

use super::{Comparison, RouteChange};
use crate::analysis::digest::Spent;
use crate::analysis::{Grouping, Place};
use crate::rows::largest_first;

impl Comparison<'_> {
    /// The line that grew most in what `is_wanted`, and in what. An edit moves every line below it, so
    /// methods are compared first, and then the lines of the method that grew most.
    pub fn grown_line(
        &self,
        route: &RouteChange,
        is_wanted: fn(&Spent) -> bool,
    ) -> Option<(Place, Spent)> {
        let runs = self.sides.iter().zip([-1.0, 1.0]).flat_map(|(runs, sign)| {
            let its = runs
                .iter()
                .filter_map(|run| Some((run.work.profile, run.route(&route.name)?)));
            let count: f64 = its.clone().map(|it| it.1.count).sum();
            its.map(move |(profile, its)| (profile, its, sign / count))
        });
        let lines = runs.flat_map(|(profile, its, weight)| {
            let lines = its.lines.iter().filter(move |it| is_wanted(&it.0.1));
            lines.filter_map(move |((frame, spent), amount)| {
                let place = Grouping::Line.place(profile, profile.stacks[*frame])?;
                Some(((place.stable(true), spent), weight * amount))
            })
        });
        let lines = largest_first(lines);
        let methods = lines
            .iter()
            .map(|((place, spent), growth)| ((place.stable(false), *spent), *growth));
        let (method, _) = largest_first(methods).into_iter().find(|it| it.1 > 0.0)?;
        let mut its =
            (lines.into_iter().map(|it| it.0)).filter(|it| (it.0.stable(false), it.1) == method);
        its.next().map(|(place, spent)| (place, spent.clone()))
    }
}
