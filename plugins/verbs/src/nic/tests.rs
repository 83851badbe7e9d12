use std::os::unix::fs::symlink;

use super::*;

/// A mock of sysfs.
struct Machine {
    root: tempfile::TempDir,
    cards: Vec<String>,
}

impl Machine {
    fn new() -> Machine {
        Machine { root: tempfile::tempdir().unwrap(), cards: Vec::new() }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    fn link(&self, path: &str, route: &str) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(self.root.path().join("devices").join(route), path).unwrap();
    }

    fn device(&self, route: &str, numa_node: i32, vendor: &str) {
        self.write(&format!("devices/{route}/numa_node"), &numa_node.to_string());
        self.write(&format!("devices/{route}/vendor"), vendor);
        self.write(&format!("devices/{route}/device"), "0x0001");
        self.link(&format!("bus/pci/devices/{}", route.rsplit('/').next().unwrap()), route);
    }

    fn gpu(&self, route: &str, numa_node: i32) {
        self.device(route, numa_node, "0x1002");
    }

    fn card(&mut self, name: &str, route: &str, numa_node: i32) {
        self.device(route, numa_node, if name.starts_with("mlx5") { "0x15b3" } else { "0x14e4" });
        self.link(&format!("class/infiniband/{name}/device"), route);
        self.port(name, 1, "4: ACTIVE", "400 Gb/sec (4X NDR)", "Ethernet");
        self.cards.push(name.into());
    }

    fn port(&self, name: &str, port: u8, state: &str, rate: &str, layer: &str) {
        for (file, text) in [("state", state), ("rate", rate), ("link_layer", layer)] {
            self.write(&format!("class/infiniband/{name}/ports/{port}/{file}"), text);
        }
    }

    fn ranked(&self, wishes: Wishes) -> Result<Vec<String>> {
        let ranked = ranked(self.root.path(), &self.cards, &wishes)?;
        Ok(ranked.iter().map(|nic| format!("{}:{}", nic.name, nic.port)).collect())
    }

    fn best(&self, gpu: Option<&str>, rank: usize) -> String {
        let wishes = Wishes { gpu: gpu.map(Into::into), rank, ..Wishes::default() };
        self.ranked(wishes).unwrap().remove(0)
    }
}

/// From the GPU: another socket, the same socket, the same host bridge, and the same switch.
fn ladder() -> Machine {
    let mut machine = Machine::new();
    machine.gpu("pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:00.0/0000:0a:00.0", 0);
    machine.card("bnxt_re0", "pci0000:80/0000:80:01.0/0000:81:00.0", 1);
    machine.card("mlx5_1", "pci0000:40/0000:40:01.0/0000:41:00.0", 0);
    machine.card("mlx5_10", "pci0000:00/0000:00:02.0/0000:11:00.0", 0);
    machine.card("mlx5_2", "pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0/0000:0b:00.0", 0);
    machine
}

fn wishing(only: Option<&str>, list: Option<&str>, provider: Option<&str>) -> Wishes {
    let [only, list, provider] = [only, list, provider].map(|wish| wish.map(Into::into));
    // CUDA writes the address in capitals.
    Wishes { only, list, provider, gpu: Some("0000:0A:00.0".into()), rank: 1 }
}

#[test]
fn nearer_cards_come_first() {
    let ranked = ladder().ranked(wishing(None, None, None)).unwrap();
    assert_eq!(ranked, ["mlx5_2:1", "mlx5_10:1", "mlx5_1:1", "bnxt_re0:1"]);
}

#[test]
fn only_active_ports_count() {
    let machine = ladder();
    machine.port("mlx5_2", 1, "1: DOWN", "400 Gb/sec (4X NDR)", "Ethernet");
    assert_eq!(machine.best(Some("0000:0a:00.0"), 0), "mlx5_10:1");
    machine.port("mlx5_2", 2, "4: ACTIVE", "2.5 Gb/sec (1X SDR)", "Ethernet");
    assert_eq!(machine.best(Some("0000:0a:00.0"), 0), "mlx5_2:2");
}

#[test]
fn the_variables_narrow_the_choice() {
    let ranked = |only, list, provider| ladder().ranked(wishing(only, list, provider)).unwrap();
    assert_eq!(ranked(Some("mlx5_1"), Some("^mlx5_1"), Some("bnxt")), ["mlx5_1:1"]);
    assert_eq!(ranked(None, Some("bnxt_re0, mlx5_1:1,mlx5_2:2"), None), ["mlx5_1:1", "bnxt_re0:1"]);
    assert_eq!(ranked(None, Some("^mlx5_2,mlx5_1"), None), ["mlx5_10:1", "bnxt_re0:1"]);
    assert_eq!(ranked(None, None, Some("BNXT")), ["bnxt_re0:1"]);
}

#[test]
fn a_refusal_gives_the_reason_for_each_port() {
    let machine = ladder();
    machine.port("mlx5_2", 1, "2: INIT", "10 Gb/sec (4X SDR)", "InfiniBand");
    let error = machine.ranked(wishing(None, Some("^mlx5_1,mlx5_10"), Some("mlx5"))).unwrap_err();
    for piece in [
        "bnxt_re0 port 1 is ruled out by ROCSHMEM_GDA_PROVIDER=mlx5",
        "mlx5_10 port 1 is ruled out by ROCSHMEM_HCA_LIST=^mlx5_1,mlx5_10",
        "mlx5_2 port 1 is not active",
    ] {
        assert!(error.contains(piece), "{error}");
    }
    assert!(Machine::new().ranked(Wishes::default()).unwrap_err().contains("no RDMA card"));
}

#[test]
fn gpus_share_out_the_cards_of_their_switch_whatever_their_ranks() {
    let mut machine = Machine::new();
    for switch in 0..2 {
        let slot = |n| format!("pci0000:{switch}0/root/up/down{n}/0000:{switch}{n}:00.0");
        for n in 0..2 {
            machine.gpu(&slot(n), switch);
            machine.card(&format!("mlx5_{switch}{n}"), &slot(n + 2), switch);
        }
    }
    let chosen =
        ["00", "01", "10", "11"].map(|bus| machine.best(Some(&format!("0000:{bus}:00.0")), 4));
    assert_eq!(chosen, ["mlx5_00:1", "mlx5_01:1", "mlx5_10:1", "mlx5_11:1"]);
}

#[test]
fn without_a_gpu_ranks_share_out_the_fastest_cards() {
    let machine = ladder();
    machine.port("mlx5_1", 1, "4: ACTIVE", "25 Gb/sec (1X EDR)", "InfiniBand");
    let chosen = [0, 1, 2, 3].map(|rank| machine.best(None, rank));
    assert_eq!(chosen, ["bnxt_re0:1", "mlx5_10:1", "mlx5_2:1", "bnxt_re0:1"]);
    machine.port("mlx5_2", 1, "4: ACTIVE", "400 Gb/sec (4X NDR)", "InfiniBand");
    assert_eq!([0, 1].map(|rank| machine.best(None, rank)), ["mlx5_2:1"; 2]);
}
