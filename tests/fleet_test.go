//go:build linux && fleet

package tests

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A cluster is a real Kubernetes control plane on loopback. It has no node.
type cluster struct {
	t        *testing.T
	dir, url string
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func (c cluster) write(name, content string) string {
	expect.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
	return filepath.Join(c.dir, name)
}

func (c cluster) kubeconfig(name, token string) string {
	return c.write(name, fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"c","contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}],
"clusters":[{"name":"c","cluster":{"server":%q,"insecure-skip-tls-verify":true}}],"users":[{"name":"u","user":{"token":%q}}]}`, c.url, token))
}

func (c cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = c.dir, []string{"HOME=" + c.dir, "KUBECONFIG=" + filepath.Join(c.dir, "admin")}
	return cmd
}

func (c cluster) try(input string, args ...string) (string, error) {
	cmd := c.command("kubectl", args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", args, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func (c cluster) kubectl(args ...string) string {
	c.t.Helper()
	out, err := c.try("", args...)
	expect.NoError(c.t, err)
	return out
}

// until asks again and again, since a control plane has no event for being ready.
func (c cluster) until(what string, holds func() bool) {
	c.t.Helper()
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(giveUp) {
			c.t.Fatalf("%s never came", what)
		}
	}
}

func newCluster(t *testing.T) cluster {
	t.Helper()
	etcd, peer, api := "http://"+freeAddress(t), "http://"+freeAddress(t), freeAddress(t)
	c, token := cluster{t, t.TempDir(), "https://" + api}, rand.Text()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	expect.NoError(t, err)
	c.write("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	c.write("tokens.csv", token+",admin,admin,system:masters\n")
	admin := c.kubeconfig("admin", token)
	serve := func(program string, args ...string) {
		cmd := c.command(program, args...)
		log, err := os.Create(filepath.Join(c.dir, program+".log"))
		expect.NoError(t, err)
		defer log.Close()
		cmd.Stdout, cmd.Stderr = log, log
		start(t, cmd)
	}
	serve("etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls="+peer)
	_, port, _ := net.SplitHostPort(api)
	serve("kube-apiserver", "--etcd-servers="+etcd, "--cert-dir=certs", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
		"--endpoint-reconciler-type=none", "--authorization-mode=RBAC", "--allow-privileged", "--token-auth-file=tokens.csv",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key", "--service-account-issuer=https://cluster.test")
	c.until("the API server", func() bool {
		_, err := c.try("", "get", "--raw=/readyz")
		return err == nil
	})
	serve("kube-controller-manager", "--kubeconfig="+admin, "--leader-elect=false", "--secure-port=0")
	return c
}

type pod struct {
	Metadata struct{ Name string }
	Spec     struct {
		Containers []struct {
			Command []string
			Env     []struct{ Name, Value string }
		}
	}
}

// playKubelet runs each pod's command as a plain process, and reports how it
// ended. It returns the most that ran at once.
func (c cluster) playKubelet() (most *atomic.Int32) {
	watch := c.command("kubectl", "get", "pods", "--namespace=minion-workers", "--watch", "--output=json")
	events, input := io.Pipe()
	watch.Stdout = input
	var pods sync.WaitGroup
	c.t.Cleanup(pods.Wait)
	start(c.t, watch)
	c.t.Cleanup(func() { events.Close() })
	most, running, seen := new(atomic.Int32), new(atomic.Int32), map[string]bool{}
	pods.Go(func() {
		for in := json.NewDecoder(events); ; {
			var p pod
			if in.Decode(&p) != nil {
				return
			} else if seen[p.Metadata.Name] {
				continue
			}
			seen[p.Metadata.Name] = true
			container := p.Spec.Containers[0]
			cmd := command(c.t, container.Command[1:]...)
			for _, variable := range container.Env {
				cmd.Env = append(cmd.Env, variable.Name+"="+strings.Replace(variable.Value, "/work", cmd.Dir, 1))
			}
			cmd.Env = append(slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "XDG_CACHE_HOME=") }), "MINION_TOOLS="+filepath.Dir(clis[modelapi.Codex].Path))
			most.Store(max(most.Load(), running.Add(1)))
			pods.Go(func() {
				phase := "Succeeded"
				if out, err := cmd.CombinedOutput(); err != nil {
					phase = "Failed"
					c.t.Errorf("the pod %s: %v: %s", p.Metadata.Name, err, out)
				}
				running.Add(-1)
				_, _ = c.try("", "patch", "pod", p.Metadata.Name, "--namespace=minion-workers", "--subresource=status", "--type=merge", `--patch={"status":{"phase":"`+phase+`"}}`) // the Jobs show it
			})
		}
	})
	return most
}

func TestFleetOnKubernetes(t *testing.T) {
	const jobs, capacity = 20, 3
	w, c := newWorld(t), newCluster(t)
	manifests, err := filepath.Abs("../packaging/kubernetes")
	expect.NoError(t, err)
	c.kubectl("apply", "--validate=strict", "-f", manifests+"/rbac.yaml", "-f", manifests+"/network-policy.yaml")
	own := "--kubeconfig=" + c.kubeconfig("minion", c.kubectl("create", "token", "minion", "--namespace=minion"))

	for _, beyond := range []string{"get secrets", "get jobs", "delete jobs", "create pods", "create jobs --namespace=minion"} {
		answer, _ := c.try("", append([]string{own, "auth", "can-i", "--namespace=minion-workers"}, strings.Fields(beyond)...)...)
		expect.Equal(t, "minion may "+beyond, answer, "no")
	}
	template, err := os.ReadFile(manifests + "/job.yaml")
	expect.NoError(t, err)
	sample := regexp.MustCompile(`\{\{.*?\}\}`).ReplaceAllString(string(template), "x")
	c.until("the refusal of a Job that mounts the node's files", func() bool {
		said, _ := c.try(strings.Replace(sample, "emptyDir: {}", "hostPath: {path: /}", 1), own, "create", "--dry-run=server", "-f", "-")
		return strings.Contains(said, "only emptyDir")
	})

	kubectl, err := exec.LookPath("kubectl")
	expect.NoError(t, err)
	w.configure("[remote_executor]", fmt.Sprintf("listen = %q", freeAddress(t)))
	w.configure("[fleet]", fmt.Sprintf("command = [%q, %q, \"create\", \"-f\", \"-\"]\ntemplate = %q\ncapacity = %d", kubectl, own, manifests+"/job.yaml", capacity))
	for range jobs {
		w.ask()
	}
	most := c.playKubelet()
	service := w.start("serve")
	for id := range jobs {
		service.awaitLog(fmt.Sprintf("job=%d state=published", id+1))
	}

	w.tally(jobs, jobs, 0)
	c.kubectl("wait", "--for=condition=complete", "jobs", "--all", "--namespace=minion-workers", "--timeout=2m")
	expect.Equal(t, "Jobs", len(strings.Fields(c.kubectl("get", "jobs", "--namespace=minion-workers", "--output=name"))), jobs)
	// One that is leaving can overlap with the next.
	expect.Equal(t, fmt.Sprint("workers at once: ", most.Load()), 1 < most.Load() && most.Load() <= 2*capacity, true)
}
