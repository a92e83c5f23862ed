"""A running guest: Debian's kernel and root under QEMU, with no network."""
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from guest import cross, debian

HERE = Path(__file__).resolve().parent
BOOT_SECONDS = 300
QEMU = {
    "amd64": "qemu-system-x86_64 -cpu max -vga none",
    # With SVE on, perf cannot open its own DWARF mode.
    "arm64": "qemu-system-aarch64 -M virt -cpu max,sve=off,pauth-impdef=on",
    "armhf": "qemu-system-arm -M virt,highmem=off -cpu cortex-a7",
}
AGENT_UNIT = """[Unit]
After=multi-user.target
Wants=multi-user.target
[Service]
ExecStart=/agent.sh
"""


class Guest:
    """Use in a `with` block. Changes to the disk end with it.

    The host's directory `share` is /share in the guest. `second_root` names another architecture
    whose root is mounted under its name, ready for chroot.
    """

    def __init__(self, arch: str, *, systemd: bool = False, second_root: str = "", cpus: int = 2,
                 memory_mb: int = 1024, kernel_arguments: str = "") -> None:
        self.arch, self.systemd, self.second_root = arch, systemd, second_root
        self.size = f"-smp {cpus} -m {memory_mb}"
        self.kernel_arguments = kernel_arguments
        self.directory = tempfile.TemporaryDirectory(prefix="profd-guest-")
        self.work = Path(self.directory.name)
        self.share = self.work / "share"
        self.jobs = 0

    def __enter__(self) -> "Guest":
        self.lay_out_files()
        self.port, theirs = socket.socketpair()
        with theirs, open(self.work / "console", "w") as console:
            # The signal ends QEMU even if the tests are killed.
            self.qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self.command_line(theirs.fileno())],
                stdin=subprocess.DEVNULL, stdout=console, stderr=console,
                pass_fds=[theirs.fileno()])
        self.answers = self.port.makefile()
        try:
            self.wait_for_status("booting", BOOT_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.qemu.kill()
        self.qemu.wait()
        self.answers.close()
        self.port.close()
        self.directory.cleanup()

    def lay_out_files(self) -> None:
        overlay = self.share / "overlay"
        units = overlay / "etc/systemd/system"
        units.mkdir(parents=True)
        (units / "agent.service").write_text(AGENT_UNIT)
        # Without udev, it would wait for the console's device until that times out.
        (units / "serial-getty@.service").symlink_to("/dev/null")
        (overlay / "etc/machine-id").write_text("")
        shutil.copy(HERE / "agent.sh", overlay)
        files = shutil.copytree(debian.kernel(self.arch) / "initramfs", self.work / "initramfs")
        shutil.copy(HERE / "init.sh", files / "init")
        debian.run("cpio", "-o", "-H", "newc", "-O", self.work / "initrd", cwd=files,
                   input="\n".join(path.name for path in files.iterdir()))

    def command_line(self, port: int) -> list[str]:
        console = "ttyS0" if self.arch == "amd64" else "ttyAMA0"
        init = "/lib/systemd/systemd" if self.systemd else "/agent.sh"
        # Emulated interrupts are so slow that the kernel would keep lowering the sampling rate.
        arguments = (f"console={console} quiet panic=-1 cryptomgr.notests real_init={init} "
                     "sysctl.kernel.perf_cpu_time_max_percent=0 "
                     f"second_root={self.second_root} systemd.unit=agent.service "
                     f"{self.kernel_arguments}")
        command = f"{QEMU[self.arch]} {self.size} -nographic -nic none -no-reboot".split()
        for arch in filter(None, (self.arch, self.second_root)):
            command += ["-drive", f"file={debian.root(arch)}/disk,format=raw,if=virtio,snapshot=on"]
        return command + [
            "-kernel", f"{debian.kernel(self.arch)}/vmlinuz", "-initrd", f"{self.work}/initrd",
            "-append", arguments,
            "-virtfs", f"local,path={self.share},mount_tag=share,security_model=none",
            "-chardev", f"socket,id=agent,fd={port}",
            "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"]

    def wait_for_status(self, activity: str, timeout: float) -> int:
        self.port.settimeout(timeout)
        try:
            return int(self.answers.readline())
        except (OSError, ValueError) as error:
            self.qemu.kill()
            console = (self.work / "console").read_text(errors="replace")[-4000:]
            raise RuntimeError(f"the guest stopped answering: {activity}\n{console}") from error

    def run(self, script: str, *, check: bool = True,
            timeout: float = 180) -> subprocess.CompletedProcess:
        """Runs a script with `sh -e` as root in /tmp. What it starts with & stays running."""
        self.jobs += 1
        job = self.share / f"job{self.jobs}"
        job.with_suffix(".sh").write_text(script)
        self.port.sendall(f"/share/{job.name}\n".encode())
        status = self.wait_for_status(script, timeout)
        out, err = (job.with_suffix(end).read_text(errors="replace") for end in (".out", ".err"))
        assert not (check and status), f"status {status} from {script}\n{out[-2000:]}{err[-4000:]}"
        return subprocess.CompletedProcess(script, status, out, err)

    def put(self, source: Path, destination: str = "") -> str:
        """Copies a file to the guest's disk, by default into /tmp, and returns its path there."""
        destination = destination or f"/tmp/{source.name}"
        shutil.copy(source, self.share / "transfer")
        self.run(f"install -D /share/transfer {shlex.quote(destination)}")
        return destination

    def get(self, source: str, destination: Path) -> Path:
        self.run(f"cat {shlex.quote(source)} >/share/transfer")
        return Path(shutil.move(self.share / "transfer", destination))

    def build(self, source: Path, *flags: str, name: str = "", compiler: str = "gcc") -> str:
        """Compiles a program for the guest, and returns its path there."""
        output = self.work / (name or source.stem)
        return self.put(cross.compile_program(self.arch, source, output, *flags, compiler=compiler))

    def install_profd(self, arch: str = "") -> None:
        """Builds and installs profd, in the second root if `arch` names that."""
        stage = self.share / f"install-{arch}"
        stage.mkdir()
        cross.install(arch or self.arch, stage)
        self.run(f"cp -R /share/{stage.name}/. /{arch}")
