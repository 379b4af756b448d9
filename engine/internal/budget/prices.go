package budget

import (
	"fmt"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// A Price is what a million tokens of each kind cost.
type Price struct {
	Model         string  `json:"model"`
	Input         float64 `json:"input"`
	CacheRead     float64 `json:"cached_input"`
	CacheCreation float64 `json:"cache_creation"`
	Output        float64 `json:"output"`
	// These multiply the prices of a request with a long context: those of all its input, and that of its output.
	LongInputFactor  float64 `json:"long_context_input_factor"`
	LongOutputFactor float64 `json:"long_context_output_factor"`
}

func (p *Price) cost(u modelapi.Usage) float64 {
	input := func(fresh, read, written int64) float64 {
		return float64(fresh)*p.Input + float64(read)*p.CacheRead + float64(written)*p.CacheCreation
	}
	long := u.LongContext
	base := input(u.Input, u.CacheRead, u.CacheCreation) + float64(u.Output)*p.Output
	surcharge := input(long.Input, long.CacheRead, long.CacheCreation)*max(0, p.LongInputFactor-1) +
		float64(long.Output)*p.Output*max(0, p.LongOutputFactor-1)
	return (base + surcharge) / 1e6
}

// Prices is the operator's table. Whatever is worked out from it is an estimate.
type Prices struct {
	Currency string  `json:"currency"`
	Models   []Price `json:"models"`
}

// Cost returns what tokens cost, and whether the model has a price.
func (p *Prices) Cost(model string, u modelapi.Usage) (float64, bool) {
	for i := range p.Models {
		if price := &p.Models[i]; price.Model == model {
			return price.cost(u), true
		}
	}
	return 0, false
}

// Format writes an amount with its currency. One that is not nothing never reads as nothing.
func (p *Prices) Format(amount float64) string {
	switch {
	case amount > 0 && amount < 0.0001:
		return "<0.0001 " + p.Currency
	case amount > 0 && amount < 1:
		return fmt.Sprintf("%.4f %s", amount, p.Currency)
	}
	return fmt.Sprintf("%.2f %s", amount, p.Currency)
}
