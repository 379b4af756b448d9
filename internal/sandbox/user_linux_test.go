package sandbox

import (
	"os"
	"os/user"
	"strconv"
	"testing"

	idfiles "github.com/moby/sys/user"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestDefaultUserIsSharedWithNothing(t *testing.T) {
	chosen, err := jailUser("")
	expect.NoError(t, err)
	_, err = user.LookupId(strconv.Itoa(int(chosen.Uid)))
	expect.Error(t, err, "unknown userid")
	expect.Equal(t, "another minion can reserve it", reserve(int64(chosen.Uid)), false)

	want := int64(os.Geteuid())
	if want == 0 {
		want = int64(chosen.Uid)
	}
	p := shell(t, "sleep 600", nil)
	status, err := os.ReadFile("/proc/" + strconv.Itoa(p.initPID) + "/status")
	p.Kill()
	expect.Error(t, p.Wait())
	expect.NoError(t, err)
	expect.Contains(t, statusLine(status, "Uid"), "\t"+strconv.FormatInt(want, 10)+"\t")
}

func TestNamedUserIsUsed(t *testing.T) {
	named, err := jailUser("nobody")
	expect.NoError(t, err)
	expect.Equal(t, "the ID", named.Uid, 65534)
	_, err = jailUser("root")
	expect.Error(t, err, "sandbox.user", "unprivileged")
}

func TestContainerWithFewIDsHasASpareOne(t *testing.T) {
	container := []idfiles.IDMap{{ID: 0, ParentID: 100000, Count: 65536}}
	id, ok := chooseID(func(id int64) bool { return isMapped(container, id) })
	expect.Equal(t, "a spare ID was found", ok && id > 60000 && id < 65534, true)
	_, ok = chooseID(func(id int64) bool { return isMapped([]idfiles.IDMap{{Count: 1}}, id) })
	expect.Equal(t, "with root's ID alone", ok, false)
}
