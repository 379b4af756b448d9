package config

import "strings"

// An Enrolment is all that an executor image is told: where its orchestrator
// is, and who it is there. The rest of its configuration is built in.
type Enrolment struct{ URL, Token, Pin string }

type enrolmentFile struct {
	BaseURL    string `key:"base_url"`
	ExecutorID string `key:"executor_id"`
	Token      string `key:"token"`
	Pin        string `key:"certificate_pin"`
}

// ParseEnrolment reads a file that [WorkerFile] wrote. from names it in errors.
func ParseEnrolment(from string, data []byte) (*Enrolment, error) {
	e, _, err := parseAs(from, data, func(l *loader, f enrolmentFile) *Enrolment {
		e := &Enrolment{URL: l.orchestratorURL("base_url", f.BaseURL), Token: strings.TrimSpace(f.Token), Pin: l.pin(f.Pin)}
		if err := CheckToken(e.Token); err != nil {
			l.fail("token", "%v", err)
		}
		return e
	})
	return e, err
}

// Environment gives a worker the address and the pin, as KEY=value.
func (e Enrolment) Environment() []string {
	return []string{urlVariable + "=" + e.URL, pinVariable + "=" + e.Pin}
}
