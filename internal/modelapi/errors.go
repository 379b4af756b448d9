package modelapi

import (
	"net/http"
	"regexp"
)

// An ErrorClass says whose fault a provider's error is.
type ErrorClass int

// The classes of error.
const (
	// Unavailable is trouble with the provider or the account. The same request can succeed later.
	Unavailable ErrorClass = iota
	// InvalidRequest is the request's own fault, such as a context overflow. Waiting cannot help.
	InvalidRequest
	// PolicyRefusal means that the provider's usage policy forbids the task.
	PolicyRefusal
)

// A status does not tell the classes apart. Anthropic reports an empty balance with 400,
// OpenAI reports a request that can never fit a rate limit with 429, and an error in a stream has none.
var (
	policyWords = regexp.MustCompile(`(?i)(cyber|bio)_policy|content_(policy_violation|filter)|invalid_prompt|` +
		`flagged (for|as)|usage polic(y|ies)`)
	tooLargeWords = regexp.MustCompile(`(?i)context[ _](length|window|size|limit)|prompt is too long|request[ _]too[ _]large`)
	accountWords  = regexp.MustCompile(`(?i)credit[ _]balance|out of credits|billing|quota|usage[ _]limit|` +
		`spend[ _](cap|limit)|account_on_hold|organization (has been disabled|must be verified)|workspace[-_]id|` +
		`model_not_found|version_too_old|newer version|invalid_api_key`)
	invalidWords = regexp.MustCompile(`(?i)invalid_(request|value|json|image)|unsupported_(parameter|value)`)
)

// ClassifyError classifies an error by its HTTP status, which is 0 if it has
// none, and by its words: its type, code and message together.
func ClassifyError(status int, words string) ErrorClass {
	switch {
	case policyWords.MatchString(words):
		return PolicyRefusal
	case tooLargeWords.MatchString(words):
		return InvalidRequest
	case accountWords.MatchString(words):
		return Unavailable
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return InvalidRequest
	case status == 0 && invalidWords.MatchString(words):
		return InvalidRequest
	}
	return Unavailable
}
