//go:build linux && vm

package tests

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestVMExecutor(t *testing.T) {
	w, g := newWorld(t), newGuest(t)
	w.configure("", "remote_executor.listen = \"127.0.0.1:0\"\nworkers = [{ name = \"vm\" }]")
	service := w.start("serve")
	address := service.workersAddress()
	jobs := 0
	review := func(commands ...string) {
		jobs++
		w.play(model.Script{Run: commands})
		w.ask()
		service.awaitLog(fmt.Sprintf("msg=accepted job=%d", jobs))
	}
	// outcome waits for the latest job.
	outcome := func() (transcript, cause string) {
		return w.run("jobs", "tail", fmt.Sprint(jobs)).stdout.String(), w.job(fmt.Sprint(jobs)).Cause
	}

	t.Log("The first boot has a configuration disk, which names the orchestrator.")
	disk := filepath.Join(g.dir, "config.img")
	w.run("worker", "token", "vm", "--url", "https://orchestrator.test:8443", "--disk", disk)
	g.boot(address, "-drive", "file="+disk+",format=raw,if=virtio,readonly=on")
	expect.Contains(t, g.awaitLog("minion-worker", "preflight has passed|^minion:"), "bounded by cgroup v2")
	expect.Lacks(t, g.run("journalctl -b -u minion-worker"), "second layer is off")
	review("git diff --stat HEAD~1", "ls /run/credentials /etc/minion; cat /proc/self/cgroup")
	transcript, _ := outcome()
	expect.Contains(t, transcript, "cart.go", "cannot access '/run/credentials'")
	w.tally(1, 1, 0)

	t.Log("The guest's own firewall refuses root too. These addresses are QEMU's, and lead nowhere.")
	refusals := g.run("socat -u /dev/null TCP:10.0.2.100:22 || true; echo query | socat -u - UDP:10.0.2.3:53 || true; socat -u /dev/null TCP:" + orchestratorInGuest)
	expect.Contains(t, refusals, "No route to host", "Operation not permitted")

	t.Log("Memory that the watchdog would miss, in memfds that are not mapped, ends the job.")
	review(`perl -e 'my ($name, $block) = ("m", "x" x 2**20); open(my $f, ">&=", syscall(319, $name, 0)) or die; syswrite($f, $block) for 1..1000'`)
	_, cause := outcome()
	expect.Contains(t, cause, "more than its memory limit")
	expect.Contains(t, g.run("dmesg"), "Memory cgroup out of memory")

	review(`perl -e 'for (1..400) { my $child = fork; sleep 600 if !$child }'`)
	_, cause = outcome()
	expect.Contains(t, cause, "more processes than its limit")
	expect.Contains(t, g.run("dmesg"), "fork rejected by pids controller")

	t.Log("A stop lets the running job finish.")
	held := w.holdModel()
	review("true")
	await(t, held.arrived, "the call")
	g.run("systemctl stop --no-block minion-worker")
	g.awaitLog("minion-worker", "finishing the running jobs")
	held.release()
	outcome()
	w.expectJobs("published", "failed/sandbox_limit", "failed/sandbox_limit", "published")
	g.run("systemctl stop minion-worker")
	expect.Equal(t, "the unit's end", g.run("systemctl show minion-worker -P Result -P NRestarts | sort | xargs"), "0 success")
	g.run("test -d /var/cache/minion-worker/mirrors; touch /var/cache/minion-worker/left-over")
	g.powerOff()

	t.Log("The second boot has credentials, and nothing of the first.")
	var file struct {
		Token string
		Pin   string `toml:"certificate_pin"`
	}
	expect.NoError(t, toml.Unmarshal([]byte(w.run("worker", "token", "vm", "--url", "https://"+orchestratorInGuest).stdout.String()), &file))
	w.write("vm-token", file.Token)
	g.boot(address, "-smbios", "type=11,value=io.systemd.credential:minion.url=https://"+orchestratorInGuest+",value=io.systemd.credential:minion.pin="+file.Pin,
		"-fw_cfg", "name=opt/io.systemd.credentials/minion.token,file="+filepath.Join(w.Dir, "vm-token"))
	g.awaitLog("minion-worker", "ready for jobs")
	g.run("test ! -e /var/cache/minion-worker/left-over")
	review("true")
	outcome()
	expect.Equal(t, "the last job", w.job("5").State, "published")
}

// The rehearsal runs inside the guest, as it does in nix/review-test.nix.
func TestVMService(t *testing.T) {
	g := newGuest(t)
	g.boot("127.0.0.1:0")
	t.Log("With no enrolment, the worker does not start, and the console says why.")
	g.qemu.awaitOutput(&g.qemu.stdout, "no disk labelled MINION-CFG")
	expect.Equal(t, "the worker", g.run("systemctl show minion-worker -P MainPID"), "0")

	g.run(`systemd-run --quiet --unit rehearsal -E XDG_CACHE_HOME=/var/cache minion rehearse --dir /run/rehearsal --port 8100 --script /run/script.json
		systemctl stop minion-provision
		mkdir -p /etc/systemd/system/minion{,-once}.service.d /opt/skills/brief
		printf -- '---\nname: brief\ndescription: Be brief.\n---\nUse few words.\n' >/opt/skills/brief/SKILL.md
		chmod -R a-w /opt/skills
		printf '[Service]\nLoadCredential=github.token:/run/rehearsal/github-token\nLoadCredential=codex.api_key:/run/rehearsal/model-key\nWatchdogSec=20\nRestartSec=1\n' >/etc/systemd/system/minion.service.d/test.conf`)
	g.awaitLog("rehearsal", "is ready")
	g.run(`sed -E 's,^state_dir.*,state_dir = "/var/lib/minion"\nalways_on_skills = ["/opt/skills/brief"],
			s,"github-token","/run/credentials/minion.service/github.token",; s,"model-key","/run/credentials/minion.service/codex.api_key",' /run/rehearsal/minion.toml >/etc/minion/minion.toml
		systemctl daemon-reload; systemctl start minion`)
	expect.Contains(t, g.run("journalctl -b -u minion"), "msg=serving")

	t.Log("A stop lets the running job finish, and root needs no flags to see it.")
	g.run(`echo '{"delay_seconds": 8, "say": "Fine."}' >/run/script.json
		body='{"body": "@minion-bot review"}'
		exec 3<>/dev/tcp/127.0.0.1/8100
		printf 'POST /repos/acme/widgets/issues/2/comments HTTP/1.0\r\nUser-Agent: test\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s' \
			"$(grep -o 'rehearsal-writer-[A-Z0-9]*' /run/rehearsal/rehearsal.json)" ${#body} "$body" >&3
		grep '201 Created' <&3
		grep -q -m1 'Use few words' <(timeout 200 tail -F -n +1 /run/rehearsal/model.jsonl 2>&1)`)
	expect.Contains(t, g.run("systemctl reload minion; minion jobs list"), "running")
	expect.Contains(t, g.run("systemctl stop minion; minion jobs list"), "published")
	expect.Equal(t, "the unit's end", g.run("systemctl show minion -P Result -P NRestarts | sort | xargs"), "0 success")

	t.Log("A service that hangs is replaced, and has its cgroups again.")
	g.run(`systemctl start minion; kill -STOP "$(systemctl show minion -P MainPID)"`)
	g.awaitLog("minion", "Watchdog timeout")
	g.awaitLog("minion", "restart counter is at 1")
	g.run("systemctl start minion; test -d /sys/fs/cgroup/system.slice/minion.service/engine")
}
