//! The CPU quota of the process's control group, in version 1 or 2. Other systems have none.

use crate::Nanos;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Debug, PartialEq)]
pub struct CpuQuota {
    pub millicpus: u64,
    folder: PathBuf,
}

impl CpuQuota {
    /// The tightest one over this process, as it was at the first call.
    pub fn of_process() -> Option<&'static Self> {
        static QUOTA: OnceLock<Option<CpuQuota>> = OnceLock::new();
        let find = || {
            let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
            Self::find(&groups, Path::new("/sys/fs/cgroup"))
        };
        QUOTA.get_or_init(find).as_ref()
    }

    /// For how long the group has been held back so far, summed over CPUs.
    pub fn throttled(&self) -> Option<Nanos> {
        let statistics = fs::read_to_string(self.folder.join("cpu.stat")).ok()?;
        statistics
            .lines()
            .find_map(|line| match line.split_once(' ')? {
                ("throttled_time", nanoseconds) => nanoseconds.parse().ok(),
                ("throttled_usec", microseconds) => {
                    microseconds.parse::<u64>().ok()?.checked_mul(1000)
                }
                _ => None,
            })
    }

    /// A container may see only its own group, at the root, so every ancestor is tried.
    fn find(groups: &str, root: &Path) -> Option<Self> {
        let quotas = groups.lines().filter_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
            let has_cpu =
                controllers.is_empty() || controllers.split(',').any(|name| name == "cpu");
            let (mount, folders) = (root.join(controllers), Path::new(group).ancestors());
            has_cpu.then(|| folders.filter_map(move |path| Self::of(mount.join(path))))
        });
        quotas.flatten().min_by_key(|quota| quota.millicpus)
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
