//! The limits of the process's control group, in version 1 or 2. Other systems have none.

use crate::Nanos;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const GROUPS: &str = "/proc/self/cgroup";
const ROOT: &str = "/sys/fs/cgroup";

#[derive(Debug, PartialEq)]
pub struct CpuQuota {
    pub millicpus: u64,
    folder: PathBuf,
}

impl CpuQuota {
    /// The tightest CPU limit over this process, as it was at the first call.
    pub fn of_process() -> Option<&'static Self> {
        static QUOTA: OnceLock<Option<CpuQuota>> = OnceLock::new();
        let find = || Self::find(&fs::read_to_string(GROUPS).ok()?, Path::new(ROOT));
        super::has_linux_features().then(|| QUOTA.get_or_init(find).as_ref())?
    }

    /// For how long the group has been held back so far, summed over CPUs.
    pub fn throttled(&self) -> Option<Nanos> {
        let statistics = fs::read_to_string(self.folder.join("cpu.stat")).ok()?;
        entry(&statistics, "throttled_time")
            .or_else(|| entry(&statistics, "throttled_usec")?.checked_mul(1000))
    }

    fn find(groups: &str, root: &Path) -> Option<Self> {
        folders(groups, root, "cpu")
            .filter_map(Self::of)
            .min_by_key(|quota| quota.millicpus)
    }

    /// Without a quota, the first number is "max" or -1.
    fn of(folder: PathBuf) -> Option<Self> {
        let texts = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"]
            .map(|name| fs::read_to_string(folder.join(name)).unwrap_or_default());
        let mut numbers = texts.iter().flat_map(|text| text.split_whitespace());
        let [quota, period] = [(); 2].map(|()| numbers.next()?.parse::<u64>().ok());
        let millicpus = quota?.checked_mul(1000)?.checked_div(period?)?;
        Some(Self { millicpus, folder })
    }
}

/// How far the group is below its tightest limit on memory, counting the file cache that can go.
pub fn memory_left() -> Option<u64> {
    let left = |folder: PathBuf| {
        let read = |names: [&str; 2]| {
            names
                .iter()
                .find_map(|name| fs::read_to_string(folder.join(name)).ok())
        };
        let number = |names| read(names)?.trim().parse::<u64>().ok();
        let limit = number(["memory.max", "memory.limit_in_bytes"])?;
        let used = number(["memory.current", "memory.usage_in_bytes"])?;
        let statistics = fs::read_to_string(folder.join("memory.stat")).unwrap_or_default();
        let cache = entry(&statistics, "total_inactive_file")
            .or_else(|| entry(&statistics, "inactive_file"));
        Some(limit.saturating_sub(used.saturating_sub(cache.unwrap_or(0))))
    };
    folders(&fs::read_to_string(GROUPS).ok()?, Path::new(ROOT), "memory")
        .filter_map(left)
        .min()
}

/// Where a controller's limits may be. A container may see only its own group, at the root, so
/// every ancestor is tried.
fn folders(groups: &str, root: &Path, controller: &str) -> impl Iterator<Item = PathBuf> {
    let by_line = groups.lines().filter_map(move |line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let has_it =
            controllers.is_empty() || controllers.split(',').any(|name| name == controller);
        let (mount, paths) = (root.join(controllers), Path::new(group).ancestors());
        has_it.then(|| paths.map(move |path| mount.join(path)))
    });
    by_line.flatten()
}

/// The number after the word that begins one of the lines.
pub(super) fn entry(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == name).then(|| words.next()?.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The quota and the time throttled, given `/proc/self/cgroup` and the groups' files.
    fn read(name: &str, groups: &str, files: &[(&str, &str)]) -> Option<(u64, Option<Nanos>)> {
        let root = std::env::temp_dir().join(format!("cgroup-{name}-{}", std::process::id()));
        for (path, text) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        let found = CpuQuota::find(groups, &root).map(|quota| (quota.millicpus, quota.throttled()));
        fs::remove_dir_all(root).unwrap();
        found
    }

    #[test]
    fn the_tightest_quota_of_version_2_may_be_an_ancestors() {
        let files = [
            ("pod/cpu.max", "50000 100000\n"),
            ("pod/cpu.stat", "nr_throttled 3\nthrottled_usec 1200\n"),
            ("pod/app/cpu.max", "200000 100000\n"),
            ("pod/app/web/cpu.max", "max 100000\n"),
        ];
        assert_eq!(
            read("v2", "0::/pod/app/web\n", &files),
            Some((500, Some(1_200_000)))
        );
    }

    #[test]
    fn a_container_of_version_1_has_its_group_at_the_root() {
        let mut files = [
            ("cpu,cpuacct/cpu.cfs_quota_us", "25000\n"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("cpu,cpuacct/cpu.stat", "throttled_time 77\n"),
        ];
        let groups = "5:cpuset:/\n4:cpu,cpuacct:/docker/1a2b\n";
        assert_eq!(read("v1", groups, &files), Some((250, Some(77))));
        files[0].1 = "-1\n";
        assert_eq!(read("v1", groups, &files), None);
    }
}
