//! What Linux says of the GPUs and their links. Whatever it does not say is `None`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::config::PlatformKind;

/// A mount of sysfs.
pub struct Sysfs(PathBuf);

impl Sysfs {
    pub fn system() -> Sysfs {
        Sysfs("/sys".into())
    }

    /// One that says nothing.
    pub fn empty() -> Sysfs {
        Sysfs("/dev/null".into())
    }

    fn device(&self, bus_id: &str) -> PathBuf {
        self.0.join("bus/pci/devices").join(bus_id.to_lowercase())
    }

    /// The bus ids of AMD's and NVIDIA's GPUs, whether or not they have a driver.
    pub fn gpus(&self) -> Vec<(PlatformKind, String)> {
        // MI300 is no display controller, but a processing accelerator.
        const CLASSES: [&str; 2] = ["0x03", "0x12"];
        let gpu = |folder: PathBuf| {
            let kind = match &*text(&folder.join("vendor"))? {
                "0x1002" => PlatformKind::Hip,
                "0x10de" => PlatformKind::Cuda,
                _ => return None,
            };
            text(&folder.join("class")).filter(|it| CLASSES.iter().any(|c| it.starts_with(c)))?;
            Some((kind, folder.file_name()?.to_str()?.to_owned()))
        };
        entries(&self.0.join("bus/pci/devices")).into_iter().filter_map(gpu).collect()
    }

    /// Whether an IOMMU translates the GPU's accesses.
    pub fn is_translated(&self, bus_id: &str) -> Option<bool> {
        let group = self.device(bus_id).canonicalize().ok()?.join("iommu_group");
        Some(group.exists() && text(&group.join("type"))? != "identity")
    }

    /// Whether PCIe sees all of an AMD GPU's memory.
    pub fn has_large_bar(&self, bus_id: &str) -> Option<bool> {
        let bytes = |name| number(&self.device(bus_id).join(name));
        Some(bytes("mem_info_vis_vram_total")? >= bytes("mem_info_vram_total")?)
    }

    /// In GB/s each way, of the slowest PCIe link on the way to `peer`, or else to the CPU.
    ///
    /// It goes by what both ends can do, since an idle link slows down, and one that has come up
    /// too narrow should be noticed.
    pub fn pcie_bandwidth(&self, bus_id: &str, peer: Option<&str>) -> Option<f64> {
        let (own, theirs) = match peer {
            Some(peer) => (self.way_up(bus_id)?, self.way_up(peer)?),
            None => (self.way_up(bus_id)?, Vec::new()),
        };
        let is_shared = |it: &&PathBuf| own.contains(it) && theirs.contains(it);
        let way: Vec<_> = own.iter().chain(&theirs).filter(|it| !is_shared(it)).collect();
        // A link joins a device to the port above it.
        let rate = |ends: &[&PathBuf]| {
            let least =
                |name| Some(number(&ends[0].join(name))?.min(number(&ends.get(1)?.join(name))?));
            let (transfers, lanes) = (least("max_link_speed")?, least("max_link_width")?);
            let payload = if transfers < 8.0 { 8.0 / 10.0 } else { 128.0 / 130.0 };
            Some(transfers * lanes * payload / 8.0).filter(|&rate| rate > 0.0)
        };
        way.chunks(2).map(rate).collect::<Option<Vec<_>>>()?.into_iter().reduce(f64::min)
    }

    /// The device, and each bridge above it.
    fn way_up(&self, bus_id: &str) -> Option<Vec<PathBuf>> {
        let device = self.device(bus_id).canonicalize().ok()?;
        Some(
            device
                .ancestors()
                .take_while(|it| it.join("vendor").exists())
                .map(Into::into)
                .collect(),
        )
    }

    /// In GB/s each way. The driver gives 0 for GPUs before MI200, and for an indirect route.
    pub fn xgmi_bandwidth(&self, bus_id: &str, peer: &str) -> Option<f64> {
        const XGMI: u64 = 11;
        let target: u64 = self.kfd_node(peer)?.file_name()?.to_str()?.parse().ok()?;
        let links = entries(&self.kfd_node(bus_id)?.join("io_links"));
        let link = links.iter().find(|link| {
            property(link, "node_to") == Some(target) && property(link, "type") == Some(XGMI)
        })?;
        property(link, "max_bandwidth").filter(|&rate| rate != 0).map(|rate| rate as f64 / 1000.0)
    }

    fn kfd_node(&self, bus_id: &str) -> Option<PathBuf> {
        let parts = bus_id.split([':', '.']).map(|part| u64::from_str_radix(part, 16).ok());
        let [domain, bus, device, function] = parts.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let place = (Some(domain), Some(bus << 8 | device << 3 | function));
        entries(&self.0.join("class/kfd/kfd/topology/nodes"))
            .into_iter()
            .find(|node| (property(node, "domain"), property(node, "location_id")) == place)
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    all.sort();
    all
}

fn text(file: &Path) -> Option<String> {
    fs::read_to_string(file).ok().map(|text| text.trim().to_owned())
}

/// The first word, as in `16.0 GT/s PCIe`.
fn number(file: &Path) -> Option<f64> {
    text(file)?.split(' ').next()?.parse().ok()
}

fn property(folder: &Path, name: &str) -> Option<u64> {
    let lines = text(&folder.join("properties"))?;
    lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Tree(Sysfs);

    impl Tree {
        fn new(name: &str) -> Tree {
            Tree(Sysfs(
                std::env::temp_dir().join(format!("rocshmem-{name}-{}", std::process::id())),
            ))
        }

        fn write(&self, file: &str, text: &str) {
            let file = self.0.0.join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{text}\n")).unwrap();
        }

        fn add_device(&self, path: &str, [vendor, class, speed, width]: [&str; 4]) {
            let folder = format!("devices/pci0000:00/{path}");
            self.write(&format!("{folder}/vendor"), vendor);
            self.write(&format!("{folder}/class"), class);
            self.write(&format!("{folder}/max_link_speed"), speed);
            self.write(&format!("{folder}/max_link_width"), width);
            let link = self.0.device(path.rsplit('/').next().unwrap());
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(self.0.0.join(folder), link).unwrap();
        }
    }

    impl Drop for Tree {
        fn drop(&mut self) {
            let _ = fs::remove_dir_all(&self.0.0);
        }
    }

    #[test]
    fn pcie_is_as_fast_as_the_slowest_link_on_the_way() {
        let tree = Tree::new("pcie");
        let bridge = |speed, width| ["0x1002", "0x060400", speed, width];
        let (gen3, gen4, gen5) = ("8.0 GT/s PCIe", "16.0 GT/s PCIe", "32.0 GT/s PCIe");
        // `a` and `b` share a switch, whose way up is of generation 3 and 8 lanes.
        tree.add_device("root", bridge(gen3, "16"));
        tree.add_device("root/up", bridge(gen4, "8"));
        for (port, gpu, class) in [("left", "a", "0x030000"), ("right", "b", "0x120000")] {
            tree.add_device(&format!("root/up/{port}"), bridge(gen4, "16"));
            tree.add_device(&format!("root/up/{port}/{gpu}"), ["0x1002", class, gen5, "16"]);
        }
        for (port, gpu, speed) in [("fast", "c", gen5), ("virtual", "d", "Unknown")] {
            tree.add_device(port, bridge(speed, "16"));
            tree.add_device(&format!("{port}/{gpu}"), ["0x10de", "0x030200", gen5, "16"]);
        }
        let rate = |from, to| tree.0.pcie_bandwidth(from, to).map(|rate| format!("{rate:.1}"));
        assert_eq!(rate("a", Some("b")).unwrap(), "31.5");
        assert_eq!(rate("C", Some("b")).unwrap(), "7.9");
        assert_eq!(rate("c", None).unwrap(), "63.0");
        assert_eq!([rate("c", Some("d")), rate("c", Some("absent"))], [None, None]);
        let found: Vec<_> = tree.0.gpus().iter().map(|(kind, id)| format!("{kind} {id}")).collect();
        assert_eq!(found, ["hip a", "hip b", "cuda c", "cuda d"]);
    }

    #[test]
    fn the_iommu_and_the_bar_are_as_linux_says() {
        let tree = Tree::new("iommu");
        tree.write("bus/pci/devices/a/iommu_group/type", "DMA-FQ");
        tree.write("bus/pci/devices/b/iommu_group/type", "identity");
        for (gpu, visible) in [("b", "268435456"), ("c", "17163091968")] {
            tree.write(&format!("bus/pci/devices/{gpu}/mem_info_vis_vram_total"), visible);
            tree.write(&format!("bus/pci/devices/{gpu}/mem_info_vram_total"), "17163091968");
        }
        let gpus = ["a", "b", "c", "absent"];
        assert_eq!(
            gpus.map(|it| tree.0.is_translated(it)),
            [Some(true), Some(false), Some(false), None]
        );
        assert_eq!(gpus.map(|it| tree.0.has_large_bar(it)), [None, Some(false), Some(true), None]);
    }

    #[test]
    fn xgmi_has_the_drivers_figure_or_none() {
        let tree = Tree::new("kfd");
        let write = |folder: &str, text: &str| {
            tree.write(&format!("class/kfd/kfd/topology/nodes/{folder}/properties"), text)
        };
        for (node, domain, location) in [(0, 0, 0), (2, 0, 0xc100), (3, 1, 0xc100), (10, 0, 0x508)]
        {
            write(&node.to_string(), &format!("location_id {location}\ndomain {domain}"));
        }
        for (link, (kind, to, rate)) in
            [(2, 0, 64000), (11, 3, 50000), (11, 10, 0)].iter().enumerate()
        {
            let text = format!("type {kind}\nnode_to {to}\nmin_bandwidth 1\nmax_bandwidth {rate}");
            write(&format!("2/io_links/{link}"), &text);
        }
        let peers = ["0001:c1:00.0", "0000:05:01.0", "0000:06:00.0"];
        let rates = peers.map(|peer| tree.0.xgmi_bandwidth("0000:C1:00.0", peer));
        assert_eq!(rates, [Some(50.0), None, None]);
    }
}
