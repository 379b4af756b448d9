package web

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/text"
)

// maxDiffBytes bounds the memory that the whole diff takes. The files can be read whatever its size.
const maxDiffBytes = 64 << 20

// A commitRow is one commit that would be pushed.
type commitRow struct {
	ID, Message string
	Files       []fileRow
}

type fileRow struct {
	Number     int // among those of all the commits, from 1
	Path, What string
	Deleted    bool
	data       []byte
}

func commitsOf(patch *job.Patch) (commits []commitRow) {
	number := 0
	for _, commit := range patch.Commits() {
		row := commitRow{ID: commit.Commit, Message: strings.TrimSpace(commit.Message)}
		for _, f := range commit.Files {
			number++
			path := strings.ToValidUTF8(string(f.Path), "\uFFFD")
			row.Files = append(row.Files, fileRow{number, path, describeFile(f), f.Mode == "", f.Data})
		}
		commits = append(commits, row)
	}
	return commits
}

func describeFile(f job.File) string {
	what := "modified"
	if f.Mode == "" {
		return "deleted"
	} else if f.OldMode == "" {
		what = "added"
	}
	if f.Mode == git.Executable {
		what += ", executable"
	}
	return what + ", " + text.Count(len(f.Data), "byte")
}

// isCut reports whether a diff was clipped. Git ends every whole one with a line break.
func isCut(diff string) bool { return !strings.HasSuffix(diff, "\n") }

// jobWithPatch returns the job that the address names.
func (v *visit) jobWithPatch() (job.Job, error) {
	id, _ := v.jobID() // no job has the ID 0
	j, _, err := v.Journal.History(id)
	if err == nil && (j.Result == nil || j.Result.Patch == nil) {
		err = refuse(http.StatusNotFound, "The job has changed no file.")
	}
	return j, err
}

// patchFile sends one file as it would be pushed.
func (v *visit) patchFile() error {
	j, err := v.jobWithPatch()
	if err != nil {
		return err
	}
	for _, commit := range commitsOf(j.Result.Patch) {
		for _, f := range commit.Files {
			if strconv.Itoa(f.Number) == v.r.PathValue("number") {
				fmt.Fprint(v.sendText(), visibleCode(string(f.data)))
				return nil
			}
		}
	}
	return refuse(http.StatusNotFound, "The job's change has no such file.")
}

// wholeDiff makes the diff anew, since the job keeps only its start.
func (v *visit) wholeDiff() error {
	j, err := v.jobWithPatch()
	if err != nil {
		return err
	}
	diff, err := v.Diff(v.ctx, j, maxDiffBytes)
	if err != nil {
		return refuse(http.StatusBadGateway, "The diff cannot be made: %v. The job's page has a link to each file.", err)
	} else if diff != "" && isCut(diff) {
		return refuse(http.StatusUnprocessableEntity, "The diff has over %d MiB. The job's page has a link to each file.", maxDiffBytes>>20)
	}
	fmt.Fprint(v.sendText(), visibleCode(diff))
	return nil
}

// visibleCode spells out carriage returns too, which can break a script.
func visibleCode(code string) string { return text.Visible(strings.ReplaceAll(code, "\r", `\u{D}`)) }
