package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/audit"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/sandbox"
)

const validatorTimeout = time.Minute

// validatorScript runs $1 on $2 so that it can read its skill and the report,
// and nothing else. Node renamed the flag in 22.13.
const validatorScript = `flag=--permission
node $flag -e '' 2>/dev/null || flag=--experimental-permission
exec node $flag --allow-fs-read=` + job.SkillsPath + `/* --allow-fs-read=` + job.ReportPath + `/* "$1" "$2"`

// lay makes a read-only mount of files that no sandbox has touched.
func (w *workspace) lay(name, at string, files map[string][]byte) (sandbox.Mount, error) {
	dir := filepath.Join(w.dir, name)
	err := errors.Join(sandbox.Remove(dir), os.Mkdir(dir, 0o755))
	for path, data := range files {
		if path, local := filepath.Join(dir, path), filepath.IsLocal(path); local && err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o755)) // it may be a script
		}
	}
	return sandbox.Mount{Host: dir, Path: at}, err
}

func (w *workspace) laySkills(skills ...job.Skill) (sandbox.Mount, error) {
	files := map[string][]byte{}
	for _, s := range skills {
		for _, f := range s.Files {
			files[s.Folder()+"/"+f.Path] = f.Data
		}
	}
	return w.lay("skills", job.SkillsPath, files)
}

// reportFolder is made once, and kept from call to call.
func (w *workspace) reportFolder(writable bool) (sandbox.Mount, error) {
	dir := filepath.Join(w.dir, "report")
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		err = nil
	} else if err == nil {
		err = w.local.host.Lend(dir)
	}
	return sandbox.Mount{Host: dir, Path: job.ReportPath, Writable: writable}, err
}

func (w *workspace) Report(context.Context) (job.Report, error) {
	if w.inUse { // a file could be swapped while it is read
		return nil, sandbox.ErrUnverified
	}
	report := job.Report{}
	var failures []error
	for _, name := range audit.Files {
		path := filepath.Join(w.dir, "report", name)
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil || !info.Mode().IsRegular():
			failures = append(failures, fmt.Errorf("%s is not a plain file that can be read", name))
		case info.Size() > audit.MaxFileBytes:
			failures = append(failures, fmt.Errorf("%s is over %d MiB", name, audit.MaxFileBytes>>20))
		default:
			report[name], err = os.ReadFile(path)
			failures = append(failures, err)
		}
	}
	return report, errors.Join(failures...)
}

func (w *workspace) Validate(ctx context.Context, skill job.Skill, report job.Report) error {
	scripts, err := w.laySkills(skill)
	files, filesErr := w.lay("report-copy", job.ReportPath, report)
	if err := errors.Join(err, filesErr); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, validatorTimeout)
	defer cancel()
	for _, v := range job.Validators {
		spec := w.local.jail([]string{"sh", "-fc", validatorScript, "sh", job.SkillsPath + "/" + skill.Folder() + "/" + v.Script, job.ReportPath + "/" + v.File})
		spec.Mounts, spec.Stderr = append(spec.Mounts, scripts, files), io.Discard // it can quote the report
		err := w.run(ctx, spec, http.NotFoundHandler(), io.Discard)
		if exit, exited := errors.AsType[*exec.ExitError](err); exited {
			return fmt.Errorf("%s: %w", v.Script, exit)
		} else if err != nil {
			return fmt.Errorf("%s: %w", v.Script, err)
		}
	}
	return nil
}
