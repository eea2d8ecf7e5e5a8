# frozen_string_literal: true

module VernierRs
  # Puts the extension's stand-ins in place of some of Ruby's methods.
  #
  # Each wrapper replaces a method where it is defined. Unlike a prepended module, that works with
  # other code that wraps the same method, before or after, by +prepend+ or by +alias+.
  module Interception
    SIGNAL_METHODS = { trap: [Signal, Kernel], exec: [Process, Kernel] }.freeze
    PROCESS_METHODS = { exit!: [Process, Kernel], daemon: [Process], _fork: [Process] }.freeze
    THREAD_METHODS = { list: [Thread] }.freeze

    @wrapped = {}

    class << self
      # From the first profile that sends signals, none is in flight around these.
      def wrap_signal_methods = wrap_all(SIGNAL_METHODS)

      # The supervisor hears of these, and of +exec+.
      def wrap_process_methods = wrap_all(SIGNAL_METHODS.merge(PROCESS_METHODS))

      # Thread.list leaves the gem's threads out.
      def wrap_thread_methods = wrap_all(THREAD_METHODS)

      private

      def wrap_all(methods)
        methods.each do |name, modules|
          next if @wrapped[name]

          @wrapped[name] = true
          modules.each do |owner|
            wrap(owner.singleton_class, name, owner)
            wrap(owner, name, Object.new)
          end
        end
      end

      # Whatever +_fork+ is by now, it returns in the child. Another method that Ruby code has
      # replaced may never call the built-in one, so that is wrapped under its aliases instead.
      def wrap(owner, name, receiver)
        method = own_method(owner, name, receiver)
        return if method.nil? || owner.frozen?

        is_replaced = method.source_location && name != :_fork
        (is_replaced ? aliases(owner, name, receiver) : [method]).each do |original|
          is_private = owner.private_method_defined?(original.name, false)
          quietly { Native.wrap(owner, original.name.name, name.name, original, is_private) }
        end
      end

      def aliases(owner, name, receiver)
        names = owner.instance_methods(false) + owner.private_instance_methods(false)
        methods = names.filter_map { |other| own_method(owner, other, receiver) }
        methods.select { |method| method.original_name == name && method.source_location.nil? }
      end

      # The definition under any module that was prepended. It is bound last: after a bound method's
      # +super_method+, Ruby keeps calling a module's old definition.
      def own_method(owner, name, receiver)
        method = owner.instance_method(name)
        method = method.super_method until method.nil? || method.owner == owner
        method&.bind(receiver)
      rescue NameError
        nil
      end

      def quietly
        verbose = $VERBOSE
        $VERBOSE = nil
        yield
      ensure
        $VERBOSE = verbose
      end
    end
  end
  private_constant :Interception
end
