package wasm

// The instructions that are treated specially, or written.
const (
	opUnreachable   = 0x00
	opNop           = 0x01
	opBlock         = 0x02
	opLoop          = 0x03
	opIf            = 0x04
	opElse          = 0x05
	opEnd           = 0x0b
	opBr            = 0x0c
	opBrIf          = 0x0d
	opBrTable       = 0x0e
	opReturn        = 0x0f
	opCall          = 0x10
	opCallIndirect  = 0x11
	opDrop          = 0x1a
	opSelect        = 0x1b
	opSelectTyped   = 0x1c
	opLocalGet      = 0x20
	opLocalSet      = 0x21
	opLocalTee      = 0x22
	opGlobalGet     = 0x23
	opGlobalSet     = 0x24
	opTableGet      = 0x25
	opTableSet      = 0x26
	opFirstAccess   = 0x28 // loads and stores
	opLastAccess    = 0x3e
	opMemorySize    = 0x3f
	opMemoryGrow    = 0x40
	opI32Const      = 0x41
	opI64Const      = 0x42
	opF32Const      = 0x43
	opF64Const      = 0x44
	opFirstNumeric  = 0x45
	opI32LtS        = 0x48
	opI64LtS        = 0x53
	opI32Sub        = 0x6b
	opI32ShrU       = 0x76
	opI64Add        = 0x7c
	opI64Sub        = 0x7d
	opI64ExtendI32U = 0xad
	opLastNumeric   = 0xc4
	opRefNull       = 0xd0
	opRefIsNull     = 0xd1
	opRefFunc       = 0xd2
	opPrefixed      = 0xfc

	noResult = 0x40 // a block's type
)

// The instructions behind opPrefixed.
const (
	lastSaturating = iota + 7
	memoryInit
	dataDrop
	memoryCopy
	memoryFill
	tableInit
	elementDrop
	tableCopy
	tableGrow
	tableSize
	tableFill
)

// skipImmediates passes over the operands of an instruction that needs no
// attention, and refuses one that is not known.
func skipImmediates(r *reader, op byte) {
	switch {
	case op >= opFirstNumeric && op <= opLastNumeric, op == opNop, op == opDrop, op == opSelect, op == opRefIsNull:
	case op >= opFirstAccess && op <= opLastAccess:
		if r.u32() >= 0x40 { // the alignment; that bit would announce a third operand
			r.fail("it uses more than one memory")
		}
		r.u32()
	case op == opI32Const:
		r.leb(5)
	case op == opI64Const:
		r.leb(10)
	case op == opF32Const:
		r.take(4)
	case op == opF64Const:
		r.take(8)
	case op == opRefNull:
		valueType(r)
	case op == opSelectTyped:
		r.each("results of a select", 1, func() { valueType(r) })
	case op == opMemorySize, op == opMemoryGrow, op == opTableGet, op == opTableSet, op == opRefFunc:
		r.u32()
	default:
		r.fail("it uses the instruction %#x, whose cost cannot be counted; %s", op, featureHint)
	}
}
