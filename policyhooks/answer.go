package policyhooks

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/policyhooks/abi"
)

// narrowing is an answer's limits. Unlike [abi.Narrow], it knows 0 from nothing.
type narrowing struct {
	abi.Narrow
	CleanReviews *int `json:"clean_reviews"`
}

func checkAnswer(hook abi.Hook, document, answer []byte) error {
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(answer))
	if err != nil || !utf8.Valid(answer) {
		return errors.New("it is not JSON")
	}
	if whole := gjson.ParseBytes(answer); repeatsField(whole) || repeatsField(whole.Get("narrow")) {
		return errors.New("it has a field twice")
	}
	// Decoding first keeps a number such as 1e999999999 from the validator's arithmetic.
	var typed struct {
		Action, Reason, Value, Style string
		Narrow                       *narrowing
	}
	if err := json.Unmarshal(answer, &typed); err != nil {
		return errors.New("it must be an object of strings, and the limits in narrow whole numbers")
	}
	if err := validate(answerSchemas()[hook], parsed); err != nil {
		return err
	}
	if typed.Narrow == nil {
		return nil
	}
	var offer struct{ Limits abi.Limits }
	_ = json.Unmarshal(document, &offer) // what is not offered cannot be narrowed
	return typed.Narrow.within(offer.Limits)
}

// repeatsField finds what the validator and the decoder would read differently.
func repeatsField(object gjson.Result) bool {
	return object.IsObject() && len(object.Get("@keys").Array()) != len(object.Map())
}

func (n narrowing) within(offer abi.Limits) error {
	_, approved := offer.Pick(n.Narrow)
	switch {
	case n.MaxRuntimeMinutes > offer.MaxRuntimeMinutes:
		return fmt.Errorf("it would raise max_runtime_minutes above %d", offer.MaxRuntimeMinutes)
	case n.JobTokens > offer.JobTokens:
		return fmt.Errorf("it would raise job_tokens above %d", offer.JobTokens)
	case n.CleanReviews != nil && *n.CleanReviews < offer.CleanReviews:
		return fmt.Errorf("it would lower clean_reviews below %d", offer.CleanReviews)
	case !approved:
		return errors.New("its model and effort are not among approved_models")
	}
	return nil
}
