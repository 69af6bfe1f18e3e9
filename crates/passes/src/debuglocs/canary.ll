; Input on which the check's reports are known. No pointers, whose syntax has changed.

; The shift that replaces the product inherits its lack of a location. A clang that tracks coverage
; first marks that lack as deliberate.
define i32 @marked(i32 %x) !dbg !5 {
  %y = mul i32 %x, 8
  ret i32 %y, !dbg !6
}

; The variable's only record is in a block that gets deleted. No mark excuses that.
define i32 @variable(i32 %x) !dbg !8 {
  br i1 false, label %dead, label %live, !dbg !9
dead:
  call void @llvm.dbg.value(metadata i32 %x, metadata !10, metadata !DIExpression()), !dbg !9
  ret i32 1, !dbg !9
live:
  ret i32 %x, !dbg !9
}

; Nothing changes this one, so no pass can have lost anything in it.
define i32 @untouched(i32 %x) !dbg !7 {
  ret i32 %x
}

declare void @llvm.dbg.value(metadata, metadata, metadata)

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}

!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, isOptimized: true, emissionKind: FullDebug)
!1 = !DIFile(filename: "canary.c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DISubroutineType(types: !4)
!4 = !{}
!5 = distinct !DISubprogram(name: "marked", file: !1, type: !3, spFlags: DISPFlagDefinition, unit: !0)
!6 = !DILocation(line: 1, scope: !5)
!7 = distinct !DISubprogram(name: "untouched", file: !1, type: !3, spFlags: DISPFlagDefinition, unit: !0)
!8 = distinct !DISubprogram(name: "variable", file: !1, type: !3, spFlags: DISPFlagDefinition, unit: !0, retainedNodes: !{!10})
!9 = !DILocation(line: 2, scope: !8)
!10 = !DILocalVariable(name: "v", scope: !8, file: !1, type: !11)
!11 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
