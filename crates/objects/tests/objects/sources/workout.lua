-- Uses most of the interpreter and its libraries. What it prints depends on neither addresses nor time.
local function show(...) print(table.concat({...}, " ")) end
local function try(...)
  local results = table.pack(pcall(...))
  for i = 1, results.n do results[i] = tostring(results[i]):gsub("0x%x+", "ADDRESS") end
  show(table.unpack(results))
end

-- Arithmetic, comparison and conversion, on variables so that the compiler folds nothing.
local values = {0, 1, -7, 63, math.maxinteger, math.mininteger, 2.5, -0.125, 1e100, "10", "0x1p4", "x"}
for op in ("+ - * / // % ^ & | ~ << >> < <= == .."):gmatch("%S+") do
  for _, text in ipairs{"a %s b", "a %s 3", "a %s 1.5", "5 %s b", "7 %s 2"} do
    local f = assert(load("local a, b = ... return " .. text:format(op), "=op"))
    for i, a in ipairs(values) do try(f, a, values[(i * 5) % #values + 1]) end
  end
end
for name in ("abs ceil floor sqrt sin cos tan atan exp log modf tointeger type deg rad"):gmatch("%S+") do
  try(math[name], 2.75) try(math[name], 9) try(math[name], {})
end
math.randomseed(42)
show(math.random(1000), math.random(), math.random(5, 9), math.fmod(7, -3), math.max(1, 2.5), math.min(3, 2))
try(math.ult, 1, -1) try(tonumber, "zz", 36) try(tonumber, " 1e3 ") try(select, -1, "a", "b")

-- Tables.
local list = {}
for i = 1, 3000 do list[i] = (i * 7919) % 1009 end
table.sort(list) table.sort(list, function(a, b) return a > b end)
table.insert(list, 5, -1) table.remove(list, 2) table.move(list, 1, 10, 4)
show(#list, table.concat(list, ",", 1, 20), rawlen(list), table.unpack(list, 2998))
local map, keys = {}, {}
for i = 1, 2000 do map["k" .. i], map[i + 0.5], map[-i] = i, i, i end
for i = 1, 2000, 3 do map["k" .. i] = nil end
for key in pairs(map) do keys[#keys + 1] = tostring(key) end
table.sort(keys) show(#keys, keys[1], keys[#keys]) try(next, map, "absent")

-- Strings.
local text = ("The quick (brown) fox, 12 jumps; "):rep(40, "|")
show(#text, text:upper():sub(5, 30), text:lower():reverse():sub(-9), text:byte(1, 3))
show(text:find("fox", 40, true)) show(text:match("(%b())%s*(%a+).-()(%d+)"))
show(select(2, text:gsub("%f[%w]%w+", string.upper)), (text:gsub("(%w)(%w*)", "%2%1", 4)):sub(1, 30))
show(("$a $b"):gsub("%$(%w)", {a = 1})) try(string.find, "a", "[a") try(string.match, "abab", "(ab)%1")
show(("%5d|%-8s|%08.3f|%x|%q|%g|%a|%c|%q"):format(42, "hi", math.pi, 255, "a\n\0\"", 1e20, 0.5, 65, 0.1))
show(string.unpack("<i3>I2s1zd", string.pack("<i3>I2s1zd", -5, 513, "ab", "c", 1.5)))
show(string.packsize("!8bXi8i8"), string.char(72, 105), utf8.char(228, 8364), utf8.len("ä€"), utf8.offset("ä€x", 3))
for at, code in utf8.codes("aä€") do show(at, code, utf8.codepoint("aä€", at)) end

-- Closures, varargs, tail calls, goto and variables that close.
local function counter() local n = 0 return function(...) n = n + select("#", ...) return n end end
local count = counter() count(1, 2) show(count(nil, nil, nil))
local function down(n, sum) if n == 0 then return sum end return down(n - 1, sum + n) end
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
show(down(20000, 0), fib(18))
for x = 1, 0, -0.25 do if x == 0.5 then goto continue end show(x) ::continue:: end
do local n <const> = 3 local i = 0 repeat i = i + 1 until i >= n while i > 0 do i = i - 2 end show(i) end
try(function() local _ <close> = setmetatable({}, {__close = function(_, e) show("closed", e) end}) error("why", 0) end)

-- Metamethods.
local meta = {__name = "thing", __tostring = function() return "thing" end}
for event in ("add sub mul div mod pow idiv band bor bxor shl shr unm bnot concat len call index"):gmatch("%S+") do
  meta["__" .. event] = function() return event end
end
meta.__lt, meta.__le, meta.__eq = function() return true end, function() end, function() return 1 end
meta.__newindex = function(t, k, v) rawset(t, k, v * 2) end
local a, b = setmetatable({}, meta), setmetatable({}, meta)
a.x = 4
show(a + 1, 1 - a, a * b, a / 2, a % 2, a ^ 2, a // 2, a & 1, a | 1, a ~ 1, a << 1, 1 >> a, -a, ~a, a .. "s", #a, a(), a.y, a.x)
try(function() return a < b, a <= 1, a == b, rawequal(a, b), a end)

-- Coroutines.
local squares = coroutine.wrap(function() for i = 1, 200 do coroutine.yield(i * i) end end)
local total = 0 for _ = 1, 200 do total = total + squares() end show(total)
local co = coroutine.create(function(x) try(function() error({coroutine.yield(x + 1)} and "inner") end) coroutine.yield() end)
try(coroutine.resume, co, 1) try(coroutine.resume, co, 2) try(coroutine.status, co) try(coroutine.close, co) try(coroutine.resume, co)

-- Errors, the compiler, dumps and the debug library.
for _, source in ipairs{"x = = 1", "goto nowhere", "x = 'open", "x = 0x", "break", "local a <const> = 1; a = 2",
    "return nothing.field", "local t = {} t.a.b = 1", "return #5", "return {} < {}", "('x'):nope()", "for i = 1, 'a' do end",
    "return [==[long\n]]==], '\\u{48}\\x41\\65\\z  b' --[[ comment ]]", "local function f() return 1 + f() end return f()"} do
  try(function() return assert(load(source, "=source"))() end)
end
for _, strip in ipairs{false, true} do
  try(load(string.dump(function(x) local t = {1.5, "s", x, k = true} return function() return t[3] end, #t end, strip), "d", "b"), 9)
end
show(select(2, xpcall(error, function(e) return #debug.traceback(e) > 10 and e end, "handled")))
local lines = 0
debug.sethook(function() lines = lines + 1 end, "crl") fib(5) debug.sethook()
show(lines, debug.getinfo(fib, "SlutfL").linedefined, debug.getlocal(down, 2), debug.getupvalue(count, 1))

-- Both garbage collectors.
for _, mode in ipairs{"generational", "incremental"} do
  collectgarbage(mode)
  local weak, ephemeral, finalised = setmetatable({}, {__mode = "v"}), setmetatable({}, {__mode = "k"}), 0
  local collected = {__gc = function() finalised = finalised + 1 end}
  local function litter() for i = 1, 5000 do weak[i] = setmetatable({tostring(i)}, collected) ephemeral[{}] = {i} end end
  litter() collectgarbage("step") collectgarbage() collectgarbage()
  show(finalised, tostring(next(weak)), tostring(next(ephemeral)))
end

-- Files, dates and modules.
local file = io.tmpfile()
file:write("first\n", 12, " ", 3.5, "\nrest"):seek("set")
show(file:read("l", "n", "n", 1, "a")) file:seek("set")
for line in file:lines("L") do show(#line) end
file:close() show(io.type(file)) try(io.open, "/nonexistent/file")
show(os.date("!%Y-%m-%d", 86400 * 365), os.time(os.date("*t", 1e9)), os.difftime(5, 3))
package.preload.module = function(name) return {name = name} end
show(require("module").name) try(package.searchpath, "absent", "/nonexistent/?.lua")
